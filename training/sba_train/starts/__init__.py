"""What training starts from: a trained model, word vectors, a teacher, or nothing."""
