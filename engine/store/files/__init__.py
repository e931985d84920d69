"""Files as people save them. `reading` picks a reader, and `writing` makes files for spreadsheets.

Delimited text and workbooks are grids, in which `headers` and `footers` find the table. `column_types` types their
columns, and those of JSON. The other formats state their own names and types.
"""
