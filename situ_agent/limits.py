"""The stated limits on input. Anything past one is refused before an image is decoded."""

MAX_PIXELS = 250_000_000
MAX_FILE_BYTES = 1 << 30
MAX_QUESTION_CHARS = 8_000
MAX_OPTIONS = 26
MAX_OPTION_CHARS = 1_000
MAX_IMAGES_PER_MESSAGE = 16
MAX_PATHS = 32
MAX_ACTIONS_PER_PATH = 16
MAX_SAMPLES = 64
MAX_FETCH_BYTES = 100 << 20
MAX_FETCH_SECONDS = 20
MAX_REDIRECTS = 5
MAX_PDF_PAGES = 1_000
MAX_PDF_PAGE_PIXELS = 64_000_000
"""A larger page is not refused: it is measured at under 300 dpi."""
