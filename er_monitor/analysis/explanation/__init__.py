"""Why is this cluster as it is, and what would repair it?"""
