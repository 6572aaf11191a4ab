"""Where the weights come from before training: a trained model, word vectors or a teacher."""
