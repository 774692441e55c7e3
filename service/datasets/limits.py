"""The most that a dataset may hold."""

MAX_UPLOAD_BYTES = 2**30
MAX_UNPACKED_BYTES = 2**30
# Workbooks and JSON are held in memory at several times their size.
MAX_DOCUMENT_BYTES = 256 * 2**20
MAX_FILE_COLUMNS = 20_000
MAX_COLUMNS = 1_000
MAX_SERIES = 200_000
MAX_STEPS = 50_000_000
MAX_CELLS = 250_000_000
# Rows with more or fewer fields than the others are held one by one.
MAX_RAGGED_ROWS = 1_000_000
MAX_CATEGORIES = 1_000
MAX_LABEL_CHARACTERS = 512
MAX_MAGNITUDE = 1e30
# Past this many steps, a grid must have a row for one step in `MAX_STEPS_PER_ROW`.
SPARSE_STEPS = 1_000_000
MAX_STEPS_PER_ROW = 100
# The memory of the process that reads a file.
MAX_READER_BYTES = 12 * 2**30
MAX_WORKBOOK_READER_BYTES = 4 * 2**30
MAX_JSON_CELLS = 5_000_000
