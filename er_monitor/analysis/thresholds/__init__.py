"""Which threshold is best, and is it stable across data sets?"""
