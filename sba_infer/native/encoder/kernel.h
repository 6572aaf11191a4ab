// What the encoder hands to its kernel. Plain data only, since the two sides are compiled for
// different instruction sets. A "value" is a float in fp32, and else an int16_t. int8 differs from
// int16 in the recurrent layers alone.
#pragma once

#include <cstddef>
#include <cstdint>

namespace sba {

constexpr int kMostRows = 24;      // texts in a tile
constexpr int kMostQueries = 512;  // in a scan
constexpr int kOne = 1 << 13;      // in int16, the integer for 1, and the largest input of a layer

// A matrix of values, cut into panels of four vectors of outputs. A panel holds those outputs'
// weights for input 0, then for input 1, and so on; in int16, for two inputs at a time, and in int8
// for four. In the LSTM the four vectors are the gates of the same units.
struct Layer {
  const void* weights;
  const float* bias;
  const float* scales;    // in integers, what a sum of 1 stands for in each output
  const int32_t* totals;  // in int8, the sum of each output's weights
  int inputs, panels;
};

// Layers are padded with zeros to whole panels, and a padded unit's state stays zero.
struct Network {
  Layer input;  // of both directions
  Layer recurrent[2];
  Layer attention, dense;
  const float* context;
  int embedding_size, dimension;
  bool classifier;  // Att-BiLSTM: no attention layer, and the output is a softmax
};

// A token's word vector after the input layer.
struct Projection {
  void* values;
  float scale;  // in int16, what 1 stands for
  // If known, both recurrent layers' outputs after a text has begun with this token.
  const float* opening = nullptr;
};

// Some texts, longest first and none empty, with the room to encode them.
struct Tile {
  int rows;
  int lengths[kMostRows];
  int starts[kMostRows + 1];  // where each text's tokens begin in the arrays below
  float* vectors[kMostRows];
  const Projection* projections;  // a token
  void* states;                   // a token: both directions' output, as values
  float* attention;               // a token: its weight
  float* work;                    // a text: six floats for each unit, and one padded vector
};

// Some queries against some stored vectors, all of unit length.
struct Scan {
  const float* queries;
  int count;
  const float* vectors;
  size_t first, last;  // rows
  int dimension;
  const float* floors;  // kMostQueries, aligned; `nominate` may raise them
  float* work;  // two floats for each query, and a padded vector for each query and each row
  void (*nominate)(void* context, int query, size_t row);  // called where a score reaches a floor
  void* context;
};

struct Kernel {
  int lanes, rows, value_size, recurrent_weight_size;
  // Of at most kMostRows words. `work` has room for each one's inputs and outputs, as floats.
  void (*project)(const Network& network, const float* const* words, int count,
                  Projection* projections, float* work);
  // Fills a token's opening. `work` has room for as many floats again.
  void (*open)(const Network& network, const Projection& token, float* opening, float* work);
  void (*encode)(const Network& network, const Tile& tile);
  void (*scan)(const Scan& scan);
};

struct Kernels {
  Kernel fp32, int16, int8;
};

extern const Kernels generic_kernels, dotprod_kernels, avx2_kernels, avxvnni_kernels,
    avx512_kernels, avx512vnni_kernels;

}  // namespace sba
