rerun-incomplete: true  # an output that a killed job left half-written is made again
scheduler: greedy       # the jobs are short, and the default solver takes longer to choose than they do to run
keep-going: true
