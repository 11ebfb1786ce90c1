"""Where bytes come from. `kinds` tells the kinds of source apart."""
