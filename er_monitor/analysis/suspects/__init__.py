"""Order the suspects, and choose the members to ask about. The answers take effect in `core/detector/`."""
