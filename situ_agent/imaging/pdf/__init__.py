"""Reading PDFs through PDFium. It needs the `pdf` extra, so it is imported only when a PDF is opened."""
