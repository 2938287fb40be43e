"""Word, Excel and PowerPoint files, each of which is a zip archive of XML parts."""
