"""Reading and writing files. Nothing here knows of models or data sets."""
