"""Tables: CSV, TSV, columns between spaces, and the sheets of a workbook."""
