"""Which model can be trusted, and what should it be trained on next?"""
