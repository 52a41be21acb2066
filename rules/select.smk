from opsweep.sweep.selector import planning as selecting


rule learn_selector:
    input:
        unpack(plan.of_study(selecting.learning_inputs)),
        timings=result("timings.csv"),
        best=result("best.csv"),
        rejected=result("rejected.csv"),
        plan=cached("plan.key"),
        code=plan.code("learn_selector"),
    output:
        selector=shown("selector.csv"),
        selector_py=shown("selector.py"),
        selector_h=shown("selector.h"),
        selector_json=result("selector.json"),
    log:
        cached("learn_selector.log"),
    wildcard_constraints:
        study=plan.of_kind("sweep"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/learn_selector.yaml"
    resources:
        mem_mb=4000,
        runtime=30,
    params:
        study=plan.study,
    script:
        "../scripts/learn_selector.py"


rule write_catccos_table:
    input:
        selector=rules.learn_selector.output.selector_json,
        code=plan.code("write_catccos_table"),
    output:
        shown(selecting.CATCCOS_TABLE),
    log:
        cached("write_catccos_table.log"),
    wildcard_constraints:
        study=plan.of_kind("sweep"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/write_catccos_table.yaml"
    resources:
        mem_mb=200,
        runtime=1,
    script:
        "../scripts/write_catccos_table.py"


rule compile_selector:
    input:
        selector=rules.learn_selector.output.selector_json,
        header=rules.learn_selector.output.selector_h,
        code=plan.code("compile_selector"),
    output:
        program=result(selecting.PROGRAM),
        finding=cached("compiled.txt"),
    log:
        cached("compile_selector.log"),
    wildcard_constraints:
        study=plan.of_kind("sweep"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/compile_selector.yaml"
    resources:
        mem_mb=500,
        runtime=3,
    params:
        compiler=selecting.compiler(),
    script:
        "../scripts/compile_selector.py"


rule plot_selector:
    input:
        unpack(plan.of_study(selecting.plot_inputs)),
        selector=rules.learn_selector.output.selector,
        selector_json=rules.learn_selector.output.selector_json,
        selector_py=rules.learn_selector.output.selector_py,
        selector_h=rules.learn_selector.output.selector_h,
        code=plan.code("plot_selector"),
    output:
        **figures(*selecting.FIGURES),
        section=cached("selector_section.json"),
    log:
        cached("plot_selector.log"),
    wildcard_constraints:
        study=plan.of_kind("sweep"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/plot_selector.yaml"
    resources:
        mem_mb=2000,
        runtime=10,
    params:
        study=plan.study,
    script:
        "../scripts/plot_selector.py"
