// What the encoder hands to its kernel. Plain data only, since the two sides are compiled for
// different instruction sets.
#pragma once

#include <cstddef>
#include <cstdint>

namespace sba {

constexpr int kMostRows = 24;  // texts in a tile

// A matrix, cut into panels of four vectors of outputs. A panel holds those outputs' weights for
// input 0, then for input 1, and so on. In the LSTM the four vectors are the gates of the same units.
struct Layer {
  const float* weights;
  const float* bias;
  int inputs, panels;
};

// Layers are padded with zeros to whole panels, and a padded unit's state stays zero.
struct Network {
  Layer input;  // of both directions
  Layer recurrent[2];
  Layer attention, dense;
  const float* context;
  int dimension;
  bool classifier;  // Att-BiLSTM: no attention layer, and the output is a softmax
};

// Some texts, longest first and none empty, with the room to encode them.
struct Tile {
  int rows;
  int lengths[kMostRows];
  int starts[kMostRows + 1];  // where each text's tokens begin in the arrays below
  float* vectors[kMostRows];
  const float* const* projections;  // a token: its word vector after the input layer
  float* states;                    // a token: both directions' output
  float* attention;                 // a token: its weight
  float* work;                      // a text: one state and one padded vector
};

struct Kernel {
  int lanes, rows;
  void (*affine)(const Layer& layer, const float* const* inputs, int count, float* outputs);
  void (*encode)(const Network& network, const Tile& tile);
};

extern const Kernel generic_kernel, avx2_kernel, avx512_kernel;

}  // namespace sba
