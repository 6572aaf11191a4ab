// What the encoder hands to its kernel. Plain data only, since the two sides are compiled for
// different instruction sets. A "value" is a float in fp32, and else an int16_t. int8 differs from
// int16 in the recurrent layers alone, and its version 2 computes their gates in fixed point.
#pragma once

#include <cstddef>
#include <cstdint>

namespace sba {

constexpr int kMostRows = 24;      // texts in a tile
constexpr int kMostQueries = 512;  // in a scan
constexpr int kOne = 1 << 13;      // in int16, the integer for 1, and the largest input of a layer

// Version 2 of int8 takes a recurrent layer's inputs in runs. Each run has two strands: inputs 0,
// 1, 4, 5 and so on, and the others. The Euclidean norm of a strand is at most kStrandNorm, in the
// weights and in the state alike, so its sum of products fits 16 bits (Cauchy and Schwarz).
constexpr int kRun = 32, kStrandNorm = 181;
static_assert(kStrandNorm * kStrandNorm <= INT16_MAX);

// A matrix of values, cut into panels of four vectors of outputs. A panel holds those outputs'
// weights for input 0, then for input 1, and so on; in int16, for two inputs at a time, and in int8
// for four. In the LSTM the four vectors are the gates of the same units; in fixed point, where two
// vectors become one, the eight vectors of two panels are.
struct Layer {
  const void* weights;
  const float* bias;
  const float* scales;    // in integers, what a sum of 1 stands for in each output
  const int32_t* totals;  // in int8, the sum of each output's weights
  int inputs, panels;
  // In int8's version 2, what each strand's sum starts from, for each panel and run. It undoes the
  // 128 that x86 adds to each input.
  const int16_t* starts = nullptr;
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
  void* opening = nullptr;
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
  void (*nominate)(void* context, int query, size_t row, float score);  // if it reaches a floor
  void* context;
  const int8_t* bytes;  // if not null, `vectors` times 127, rounded
};

struct Kernel {
  int lanes, rows, value_size, recurrent_weight_size;
  bool fixed_point;  // int8's version 2, whose openings are of int16_t and not of floats
  // Of at most kMostRows words. `work` has room for each one's inputs and outputs, as floats.
  void (*project)(const Network& network, const float* const* words, int count,
                  Projection* projections, float* work);
  // Fills a token's opening. `work` has a float for each of its values.
  void (*open)(const Network& network, const Projection& token, void* opening, float* work);
  void (*encode)(const Network& network, const Tile& tile);
  void (*scan)(const Scan& scan);
};

struct Kernels {
  Kernel fp32, int16, int8, int8v2;
};

extern const Kernels generic_kernels, dotprod_kernels, avx2_kernels, avxvnni_kernels,
    avx512_kernels, avx512vnni_kernels;

}  // namespace sba
