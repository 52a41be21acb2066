"""The steps of a tflite study in one process, for tests that need no scheduler."""

from contextlib import chdir

from opsweep.tflite.kind import KIND
from opsweep.tflite.merge import Pool
from opsweep.tflite.model.graph import read_model
from opsweep.workflow import direct
from opsweep.workflow.kind import plan_study
from opsweep.workflow.plan import read_studies
from tests.support.campaign import CHECKOUT
from tests.tflite.outputs import Row

MODELS = CHECKOUT / "tests/tflite/models"
EXAMPLES = CHECKOUT / "examples/models"
FLOAT, INT8 = (EXAMPLES / f"awkward.k3.{precision}.tflite" for precision in ("float", "int8"))
LAYERS = EXAMPLES / "awkward.k3.keras.json"
# The architecture of MLPerf Tiny's image classifier, built with Keras 2 and random weights.
RESNET, RESNET_LAYERS = (MODELS / f"resnet8.{end}" for end in ("int8.tflite", "keras.json"))
OPEN, RNN = (MODELS / f"{name}.k3.float.tflite" for name in ("open_shape", "rnn"))
QUICK = {"seconds": 0.001, "xnnpack": [True]}
AWKWARD_NAME = 'it\'s "$HOME" {0} `id` 模型'


def run_study(campaign, files=None, **settings):
    """Write `files` below runs/, then measure, parse, match and merge. A `Pool` makes only the tables that are read."""
    planned, matched = parse_study(campaign, files, steps=2, **settings)
    with chdir(campaign.folder):
        return Pool(planned, matched)


def parse_study(campaign, files=None, steps=1, **settings):
    for name, content in (files or {}).items():
        path = campaign / "runs" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    defaults = {} if "profile" in settings else {"runs": "runs/*"}
    planned = plan(campaign, **defaults | settings)
    with chdir(campaign.folder):
        return planned, direct.results(planned, direct.measure(planned), KIND.steps[:steps])


def plan(campaign, **settings):
    with chdir(campaign.folder):
        studies = read_studies({"studies": {"net": {"kind": "tflite", **settings}}})
        return plan_study(studies["net"], studies)


def profiles_of(campaign, **settings):
    """A study's profiles, and why its other runs are excluded. It spares a test the merge."""
    _, parsed = parse_study(campaign, **settings)
    failures = [problem.message for one in parsed for problem in one.outcome.problems]
    return [profile for one in parsed for profile in one.profiles], failures


def builtin_rows(model):
    """A synthetic row of 100 us for each of a model's operators."""
    operators = read_model(model).subgraphs[0].operators
    return [Row(op.opcode, f"[{op.names[0]}]:{node}", 0.1) for node, op in enumerate(operators)]


def messages(merged, severity):
    return [problem.message for problem in merged.ledger.problems if problem.severity == severity]


def run_messages(pool, severity):
    """What is said of single runs. It leaves out the study's findings, such as noise, and needs none of its tables."""
    return [problem.message for one in pool.outcomes for problem in one.problems if problem.severity == severity]
