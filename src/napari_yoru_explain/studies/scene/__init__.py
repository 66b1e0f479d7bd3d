"""The scene test: does the class travel with the animal, or stay with the scene?"""
