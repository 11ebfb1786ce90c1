"""What changed between runs, and is the later one worse?"""
