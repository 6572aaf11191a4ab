"""Initialisation: from a trained model, from word vectors, from a teacher, or at random."""
