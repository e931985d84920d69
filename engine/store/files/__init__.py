"""Reading files as people save them: `reading` picks a reader, which gives a grid of text, and `cells` types it."""
