"""Every number that steers how CrossCat is fitted, with its reason. docs/method.md says what each step buys.

None of these changes the model, whose priors are in `sampler/priors.py`. The shares of a time limit are in
`running/budget.py`. No kernel's file imports this one, so an edit here compiles nothing again.
"""

import numpy as np

# ---- The annealing schedule

# Annealing starts from this many rows: enough to show strong relations, and few enough to sweep in microseconds.
FIRST_ROWS = 300
# Each stage has this many times the rows of the last. New rows loosen the clusters, so slower growth fits better.
GROWTH = 1.15
# A table that is soon whole repeats its last stage until it has had this many.
FEWEST_STAGES = 12
# This many stages on the whole table come after the last search, so that the exact kernels have the last word.
FINAL_STAGES = 4
# Up to this size a stage is cheap: views are searched, and columns may change views at every one.
SMALL_ROWS = 10_000
# The sweeps of a stage that is small, and of one that is larger but not yet the whole table.
SMALL_SWEEPS, MEDIUM_SWEEPS = 3, 2
# Past `SMALL_ROWS`, columns may change views at one stage in this many. Only faint relations are still to be found.
STAGES_PER_COLUMN_MOVE = 4
# Weighing every column in every view is quadratic, so for each this many views it waits a stage longer.
VIEWS_PER_WAIT = 8
# Past this size the clusters are well estimated: growth is twice as fast, columns stay put, and a sweep covers only
# this many rows. So the cost of a huge table is little more than that of seating each row once.
LARGE_ROWS = 150_000
# The Python around a call into the kernels costs as much as visiting this many rows.
CALL_OVERHEAD_ROWS = 500
# A turn of the search costs about as much as this many sweeps.
SWEEPS_PER_SEARCH_TURN = 5

# ---- The search for views

# Views are searched at sizes this many times apart, since more rows show relations that fewer could not.
SEARCH_GROWTH = 4
# The turns of splitting, and of merging, at a search: the fewest, and how many more the smallest samples get.
FEWEST_SEARCH_TURNS, EXTRA_SEARCH_TURNS = 2, 5
# A turn tries this share of the table's variables, so that its cost is linear in the width.
TURN_SHARE = 0.7
# A view that resists splitting is cut again at most this many times.
MOST_SPLIT_RETRIES = 5
# The deviation of the log-normal noise on affinities: in a first cut, more for each retry, and in choosing a merge.
# Without it, every model of an ensemble would try the same proposals.
CUT_NOISE, RETRY_NOISE, MERGE_NOISE = 0.6, 0.5, 0.3
# Proposals are scored on at most this many rows. They are rows still to be added if there are this few of those, and
# otherwise fitted rows, each left out in turn.
MOST_SCORED_ROWS, FEWEST_HELD_OUT_ROWS = 3000, 1000
# Dependence must prove itself: by this many nats, plus standard errors that are fewer where affinities back it.
MARGIN_NATS, ERRORS_IF_BACKED, ERRORS_OTHERWISE = 3.0, 1.0, 3.0
# A view needs only this share of that margin to stay whole, so that a close call does not flip back and forth.
MARGIN_TO_STAY = 0.7
# And a lone number needs this share to get clusters of its own, which claims no dependence.
MARGIN_FOR_ONE_COLUMN = 0.5
# Small samples favour small views. So this share of the affinities between two sides counts in advance towards
# joining them, in proportion to the rows still to come. It and scoring on held-out rows cover for each other: either
# can go unnoticed, but without both, large tables lose tenths of a nat.
AFFINITY_CREDIT = 0.25
# While annealing, a column pays these nats to join a view with which it has no affinity.
UNBACKED_NATS = 6.0

# ---- Fitting a proposed view

# It grows from this many rows, with this concentration.
PROPOSAL_FIRST_ROWS, PROPOSAL_CONCENTRATION = 24, 2.0
# Small samples are cheap to sweep, and are where clusters are founded. So each size gets up to this many sweeps, as
# long as they visit no more than this many rows in all.
PROPOSAL_MOST_SWEEPS, PROPOSAL_VISITS = 4, 2000
# The sweeps that a view gets once it has all its rows, or after its variables have changed.
SETTLING_SWEEPS = 2
# Hyperparameters learnt from few rows favour few clusters, and then keep them few. A *fine* fit holds them at these
# values, which favour many, until all the rows are in; it then needs this many rounds of settling.
FINE_HYPERS, FINE_CONCENTRATION, FINE_SETTLING_ROUNDS = np.array([0.5, 0.025, 4.0, 0.08]), 30.0, 4

# ---- Affinities, which choose what the search tries

# A column is cut into at most this many bins: more would need more rows to show the same relation.
AFFINITY_BINS = 6
# Multiply-adds allowed for the pairs, and again for the triples, which is some hundredths of a second. Pairs are
# measured on as many rows as that buys, within these bounds.
AFFINITY_WORK, FEWEST_AFFINITY_ROWS, MOST_AFFINITY_ROWS = 1e9, 1000, 20_000
# Scales how often chance alone gives a pair an affinity. It is lenient, since the fits weed out what gets through.
FALSE_ALARM_RATE = 0.5
# Testing triples is cubic, so only this many columns are tested.
MOST_TRIPLED_COLUMNS = 400
# The token nats between the members of an interacting triple, which keep them connected.
TRIPLE_NATS = 0.02

# ---- Covariance blocks

# The most numbers in a block. Conditioning on them costs the cube of this.
LARGEST_BLOCK = 8
# The rows from which a stored block is estimated, and those from which the search guesses what blocks would gain.
BLOCK_ROWS, BLOCK_SEARCH_ROWS = 4000, 1000
# Nats a row below which a correlation is not worth slower queries.
LEAST_CORRELATION_NATS = 0.005
# The rows with both numbers that a cluster needs for a slope of its own.
FEWEST_SLOPE_ROWS = 10
# Steps of EM over the blanks.
BLOCK_EM_STEPS = 6
# The rows that the view's pooled covariance counts for in each cluster's, per variable.
POOLED_COVARIANCE_ROWS = 6

# ---- After annealing

# Split-merge proposals for each view in a sweep. Each costs about a sweep of the two clusters that it involves.
SPLIT_MERGES = 2
# For the progress bar: annealing takes about as long as this many sweeps.
ANNEALING_SWEEPS = 30

# ---- After an edit to the table

# A model that knows under this share of the rows is annealed afresh: sweeps cannot find what the others would show.
FEWEST_KNOWN_ROWS = 0.25
# An edit to a smaller share of the rows is not worth measuring affinities for.
FEW_EDITED_ROWS = 0.01
# An edited variable seeks partners anew once its marginal likelihood has moved by this many nats a cell, or its
# affinities by this factor and margin. Another sample of the same table moves them less, but for some nats in all.
LIKELIHOOD_SHIFT, AFFINITY_FACTOR, AFFINITY_MARGIN, CHANCE_NATS = 0.1, 2, 0.005, 20
# It is then tried with this many views, and with this many of its triples.
MOST_PARTNER_VIEWS, MOST_PARTNER_TRIPLES = 3, 2
# Annealing a view of this many variables again is slow, so a newcomer gets that only for an affinity of these nats.
LARGE_VIEW, CLOSE_NATS = 12, 0.1
