"""Where things are kept: in the plan that describes a model's statistics, and in the block of each channel."""

# The plan, a vector of integers.
SEASONS = 0  # how many: 0, 1 or 2
PERIOD = 1  # two entries: the length of each season, shortest first
TABLES = 3  # two entries: where in a block each season's slow profile starts; its fast profile follows
RING = 5  # how many values a block keeps, from SCALARS on, each at its clock modulo this
CYCLE = 6  # the shortest season, or 1
SPREADS = 7  # where the size of the error at each phase of the cycle starts
ECHOES = 8  # where the profile, over the short season, of what the long profile misses starts
BLOCK = 9  # the length of a block
EXPERTS = 10
PACE = 11  # the steps that a level averages over; the other spans are multiples of it
SPAN = 12  # the steps that an error averages over
MEMORY = 13  # the steps for which a negative value is remembered
PAST = 14  # channels of past covariates
FUTURE = 15  # channels of known-future covariates
STATIC = 16  # channels of static covariates
LAGS = 17
SETTLED = 18  # the values after which a stream knows its season and its scale
HOLD = 19  # the missing steps for which a covariate's value stands
PLAN = 20

# A block of statistics.
AGE = 0  # steps since the first value
SEEN = 1  # values since then
CLOCK = 2
UNIT = 3  # three entries: mean absolute residual over a middling, a short and a long span
SWING = 6  # mean absolute distance from the level
NAIVE = 7  # mean absolute error of seasonal naive
MISSING = 8  # two entries: whether the last value was missing, and the recent share
ZEROS = 10
NEGATIVE = 11  # steps until the last negative value is forgotten
PRODUCT = 12  # for a covariate: mean of its residual times the target's
SQUARE = 13  # mean squared residual
SUM = 14  # two entries: sum of the last season's values
BASIS = 16  # two entries: the mean level at which each slow profile was learned
DRIFT = 18  # two entries: change per step, over a short and a long span
RECENT = 20  # the mean of the latest values, over the span of RESIDUAL + 2
PEAK = 21  # the largest recent residual, leaving out what it shares with the one before
TRIMMED = 22  # whether the last value was taken for a glitch
ALARM = 23  # the largest of the last few residuals, untrimmed, so that one event raises one flag
RESIDUAL = 24  # the latest residual, then its means over ever longer spans
RESIDUALS = 4
MEAN = RESIDUAL + RESIDUALS  # the mean of the last cycle, then its means over ever longer spans
MEANS = 6
MAX_EXPERTS = 10
LEVEL = MEAN + MEANS
ERROR = LEVEL + MAX_EXPERTS
WEIGHT = ERROR + MAX_EXPERTS
BEFORE = WEIGHT + MAX_EXPERTS  # a copy of all the entries above, as they were when the present run began
RUN = 2 * BEFORE  # for the target: values in a row that lie far to one side, then their mean distance and its variance
WAIT = RUN + 3  # for a covariate: steps since its last value, then the gap before that, then the lesser of two gaps
SCALARS = WAIT + 3

# Expert 0 has no season. Each season adds four, and two seasons add the echo.
SLOW, FAST, LAG, SCALED = 1, 2, 3, 4
PER_SEASON = 4
ECHO = 9

SLOW_RATE = 0.125
FAST_RATE = 0.35
PEAK_SPAN = 2500
FAR = 12.0  # typical residuals. Holidays and cold spells move a level by up to about 10, and it comes back

TARGET_INPUTS = RESIDUALS + MEANS - 1 + 10  # beside the lags, the experts' errors and the harmonics
CHANNEL_INPUTS = 8
TARGET_CANDIDATES = 7  # beside the experts
CHANNEL_CANDIDATES = 5
KNOTS = 4
