"""The most that a file and a dataset may hold."""

MAX_UNPACKED_BYTES = 4 * 2**30
# Past its first 64 MiB, a file may unpack to so many times its size. Real readings reach a tenth of that.
MAX_PACKING_RATIO = 300
# Workbooks and JSON are held in memory at several times their size.
MAX_DOCUMENT_BYTES = 256 * 2**20
MAX_FILE_COLUMNS = 20_000
MAX_ROWS = 50_000_000
# Rows with more or fewer fields than the others are held one by one.
MAX_RAGGED_ROWS = 1_000_000

MAX_COLUMNS = 1_000
MAX_SERIES = 200_000
MAX_STEPS = 100_000_000
MAX_CELLS = 250_000_000
MAX_CATEGORIES = 1_000
MAX_LABEL_CHARACTERS = 512
MAX_MAGNITUDE = 1e30
# Past this many steps, a grid must have a row for one step in `MAX_STEPS_PER_ROW`.
SPARSE_STEPS = 1_000_000
MAX_STEPS_PER_ROW = 100

# Values, gaps included, in the history that a request brings.
MAX_HISTORY_CELLS = 20_000_000
MAX_JSON_CELLS = 5_000_000

# A file that is larger by either measure is read in a process of its own, with so much memory. Below these
# sizes, starting that process would take longer than the reading.
SMALL_BYTES = 64 * 2**20
SMALL_CELLS = 4_000_000
MAX_READER_BYTES = 12 * 2**30
MAX_WORKBOOK_READER_BYTES = 4 * 2**30
