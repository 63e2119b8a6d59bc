"""The numbers that the fused path's kernels and their Python side agree on."""

# Rows of `job.steps`. A phase runs some consecutive ones.
GROW, START_FEATURES, NODE_FEATURES, LIMIT_CHILDREN, BUILD, SEARCH, PARTITION = range(7)
BOOST, SAMPLE, GRADIENTS, QUANTISE, SUM_NOISE, SUM_LEAVES, ADD_LEAVES = range(7, 14)
LEAF_QUANTILES, MAKE_MONOTONE, N_STEPS = range(14, 17)

# Why a plan stopped: it is finished, or needs nodes, other bits, gradients or the core's error.
FINISHED, NEEDS_ROOM, NEEDS_BITS, NEEDS_GRADIENTS, NOT_FINITE = range(1, 6)

# Stages of the planner `GROW`, and of `BOOST`.
START_TREE, LIST_SEARCHES, SHARE_SEARCHES, RETRY, SPLIT = range(5)
START_ROUND, FIND_GRADIENTS, SCALE, CHECK_BITS, START_GROWING, FIND_LEAVES, SET_LEAVES = range(7)

# A tree's keys.
ROWS_KEY, TREE_KEY, LEVEL_KEY, ROOT_KEY = range(4)

# Columns of `job.nodes`. `SLOT` is where the node's histogram is kept.
LEFT, PARENT, DEPTH, SLOT, N_ROWS = range(5)

# Columns of `job.searches`. A sibling comes by subtraction. `SOURCE` says whether the search builds
# the node's histogram, adds it up from the slots in `job.spares`, or reads the node's rows instead.
NODE, SIBLING, SOURCE, SPARES = range(4)
BUILT_HERE, BUILT_BEFORE, FROM_ROWS, FURTHER_ATTEMPTS = range(4)
NO_SIBLING = -1

# `job.builds` has a task of `kernels.histogram` and a run of the tree's features, and then which
# of how many parts of the lanes. The first rows are one for each thread.
# `job.shares` has a run of searches and then one of features.
FIRST_FEATURE, STOP_FEATURE, PART, N_PARTS = range(4, 8)
