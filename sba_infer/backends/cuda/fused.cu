// The whole network in one kernel: token ids in, vectors out. kernel.py lays out its arguments,
// and defines UNITS and ATTENTION: the model's hidden size and attention size, rounded up.
//
// A block takes a tile of 16 texts through the BiLSTM, attention and the dense layer. Each matrix
// product has the tile's texts, or 16 of its tokens, for rows, and each warp computes 16 of its
// columns. The operands are FP16, and all else is FP32. Rows never mix, so a vector does not depend
// on its batch.
#include <cuda_fp16.h>
#include <mma.h>

#ifndef INFINITY  // NVRTC has no <cmath>
#define INFINITY __int_as_float(0x7f800000)
#endif

namespace {

namespace wmma = nvcuda::wmma;

constexpr int kTile = 16;      // the side of a tensor core's matrices
constexpr int kUnits = UNITS;  // of a direction, and the columns of every product
constexpr int kWarps = kUnits / kTile, kThreads = 32 * kWarps;
constexpr int kSlices = kUnits / kTile;  // of a direction's state, as a product's inner dimension
constexpr int kPiece = 8;                // halves in the widest load
constexpr int kParts = kUnits / kPiece;  // threads that share a row, outside the products
static_assert(kTile * kParts == kThreads && ATTENTION % kUnits == 0);

enum Gate { kInputGate, kForgetGate, kCellGate, kOutputGate, kGates };

using Inputs = wmma::fragment<wmma::matrix_a, kTile, kTile, kTile, half, wmma::row_major>;
using Weights = wmma::fragment<wmma::matrix_b, kTile, kTile, kTile, half, wmma::col_major>;
using Sums = wmma::fragment<wmma::accumulator, kTile, kTile, kTile, float>;
constexpr int kHeld = Sums::num_elements;  // by each thread

// A token's word vector after the input layer and the bias, for one unit.
struct alignas(8) Projection {
  half gates[kGates];
};

struct alignas(16) Piece {
  half values[kPiece];
};

// The rows of matrices have spare room, which puts neighbours in different banks.
struct Shared {
  alignas(32) half state[2][kTile][kUnits + kPiece];  // a step reads one, and writes the other
  alignas(32) half operand[kTile][2 * kUnits + kPiece];
  alignas(32) float places[kTile * kTile];
  float terms[kTile][kUnits + 1];
  int ids[2][kTile];
  int texts[kTile];  // each row's position in the batch, or -1 beyond its end
  int starts[kTile], lengths[kTile];
};

// What a thread works on.
struct Thread {
  int warp;
  int row, part;      // outside the products: one piece of a row
  int start, length;  // of that row's tokens
  int places[kHeld];  // in the products: where its sums lie in the warp's 16 by 16

  __device__ int row_of(int held) const { return places[held] >> 4; }
  __device__ int column_of(int held) const { return warp * kTile + (places[held] & 15); }
};

// Both go to their limits, never to NaN, when the exponential overflows.
__device__ __forceinline__ float sigmoid(float x) { return __fdividef(1, 1 + __expf(-x)); }
__device__ __forceinline__ float fast_tanh(float x) { return 2 * sigmoid(2 * x) - 1; }

__device__ __forceinline__ Piece& piece(half* row, int part) {
  return reinterpret_cast<Piece*>(row)[part];
}

// The weights of 16 outputs. A matrix is stored as squares of 16 by 16, a row of them at a time.
template <int N>
__device__ __forceinline__ void load(Weights (&weights)[N], const half* matrix, int squares_down) {
#pragma unroll
  for (int k = 0; k < N; ++k)
    wmma::load_matrix_sync(weights[k], matrix + (squares_down * N + k) * kTile * kTile, kTile);
}

__device__ __forceinline__ void multiply(Sums& sums, const Shared& shared,
                                         const Weights (&weights)[2 * kSlices]) {
  wmma::fill_fragment(sums, 0.0f);
#pragma unroll
  for (int k = 0; k < 2 * kSlices; ++k) {
    Inputs inputs;
    wmma::load_matrix_sync(inputs, &shared.operand[0][k * kTile], 2 * kUnits + kPiece);
    wmma::mma_sync(sums, inputs, weights[k], sums);
  }
}

// One direction of the LSTM, whose recurrent weights stay in registers. The backward one starts
// each text at its own last token. A text that has ended runs on, and nothing of it is kept.
__device__ __forceinline__ void recur(Shared& shared, const Thread& me, int direction,
                                      const int* ids, const Projection* table,
                                      const half* recurrent, half* states) {
  const auto token = [&](int step) { return me.start + (direction ? me.length - 1 - step : step); };
  const auto id = [&](int step) { return step < me.length ? ids[token(step)] : 0; };
  if (me.part == 0) shared.ids[0][me.row] = id(0);

  Weights weights[kGates][kSlices];
#pragma unroll
  for (int gate = 0; gate < kGates; ++gate)
    load(weights[gate], recurrent, (direction * kGates + gate) * kWarps + me.warp);
  float cells[kHeld] = {};
  __syncthreads();

  for (int step = 0; step < shared.lengths[0]; ++step) {
    const int now = step & 1, next = now ^ 1;
    // These loads are under way while the tensor cores work.
    const int next_id = id(step + 1);
    Projection projections[kHeld];
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const size_t entry = size_t(shared.ids[now][me.row_of(i)]) * 2 + direction;
      projections[i] = table[entry * kUnits + me.column_of(i)];
    }

    Sums sums[kGates];
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) wmma::fill_fragment(sums[gate], 0.0f);
    if (step > 0) {  // the first state is zero
#pragma unroll
      for (int k = 0; k < kSlices; ++k) {
        Inputs inputs;
        wmma::load_matrix_sync(inputs, &shared.state[now][0][k * kTile], kUnits + kPiece);
#pragma unroll
        for (int gate = 0; gate < kGates; ++gate)
          wmma::mma_sync(sums[gate], inputs, weights[gate][k], sums[gate]);
      }
    }

#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const half* const projected = projections[i].gates;
      const auto gate = [&](Gate g) { return sums[g].x[i] + __half2float(projected[g]); };
      cells[i] = sigmoid(gate(kForgetGate)) * cells[i] +
                 sigmoid(gate(kInputGate)) * fast_tanh(gate(kCellGate));
      shared.state[next][me.row_of(i)][me.column_of(i)] =
          __float2half(sigmoid(gate(kOutputGate)) * fast_tanh(cells[i]));
    }
    if (me.part == 0) shared.ids[next][me.row] = next_id;
    __syncthreads();

    if (step < me.length)
      piece(states + (token(step) * 2 + direction) * kUnits, me.part) =
          piece(shared.state[next][me.row], me.part);
  }
}

// The position in the batch of the tile's nth token, or -1 if it has no more.
__device__ __forceinline__ int nth_token(const Shared& shared, int n) {
  for (int row = 0; row < kTile; ++row) {
    if (n < shared.lengths[row]) return shared.starts[row] + n;
    n -= shared.lengths[row];
  }
  return -1;
}

// Adds to each token's attention logit the terms of kUnits units, 16 tokens at a time.
__device__ __forceinline__ void attend(Shared& shared, const Thread& me, half* states,
                                       const half* matrix, const float* bias, const float* context,
                                       int first_unit, float* logits) {
  Weights weights[2 * kSlices];
  load(weights, matrix, first_unit / kTile + me.warp);
  int tokens = 0;
  for (int row = 0; row < kTile; ++row) tokens += shared.lengths[row];

  for (int first = 0; first < tokens; first += kTile) {
    const int token = nth_token(shared, first + me.row);
#pragma unroll
    for (int direction = 0; direction < 2; ++direction)
      piece(shared.operand[me.row] + direction * kUnits, me.part) =
          token < 0 ? Piece{} : piece(states + (token * 2 + direction) * kUnits, me.part);
    __syncthreads();

    Sums sums;
    multiply(sums, shared, weights);
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const int column = me.column_of(i), unit = first_unit + column;
      shared.terms[me.row_of(i)][column] = context[unit] * fast_tanh(sums.x[i] + bias[unit]);
    }
    __syncthreads();

    if (me.part == 0 && token >= 0) {
      const float* terms = shared.terms[me.row];
      float logit = first_unit ? logits[token] : 0;
#pragma unroll 8
      for (int i = 0; i < kUnits; i += 4)  // in fours, for a shorter chain of additions
        logit += (terms[i] + terms[i + 1]) + (terms[i + 2] + terms[i + 3]);
      logits[token] = logit;
    }
  }
}

// Leaves in shared.operand each text's states, weighted by the softmax of their logits.
__device__ __forceinline__ void pool(Shared& shared, const Thread& me, bool classifier,
                                     half* states, const float* logits, float* attention) {
  const int end = me.start + me.length;
  float top = -INFINITY, total = 0, sums[2][kPiece] = {};
  for (int token = me.start; token < end; ++token) top = fmaxf(top, logits[token]);
#pragma unroll 4
  for (int token = me.start; token < end; ++token) {
    const float weight = __expf(logits[token] - top);
    total += weight;
#pragma unroll
    for (int direction = 0; direction < 2; ++direction) {
      const Piece state = piece(states + (token * 2 + direction) * kUnits, me.part);
#pragma unroll
      for (int i = 0; i < kPiece; ++i) sums[direction][i] += weight * __half2float(state.values[i]);
    }
  }
  const float scale = me.length ? 1 / total : 0;
  for (int token = me.start + me.part; token < end; token += kParts)
    attention[token] = __expf(logits[token] - top) * scale;

  half* const pooled = shared.operand[me.row] + me.part * kPiece;
#pragma unroll
  for (int i = 0; i < kPiece; ++i) {
    const float forward = sums[0][i] * scale, backward = sums[1][i] * scale;
    pooled[i] = __float2half(classifier ? fast_tanh(forward + backward) : forward);
    pooled[kUnits + i] = __float2half(classifier ? 0 : backward);
  }
}

__device__ __forceinline__ void dense(const Shared& shared, const Thread& me, const half* matrix,
                                      const float* bias, int dimension, float* vectors) {
  for (int first = 0; first < dimension; first += kUnits) {
    Weights weights[2 * kSlices];
    load(weights, matrix, first / kTile + me.warp);
    Sums sums;
    multiply(sums, shared, weights);
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const int text = shared.texts[me.row_of(i)], output = first + me.column_of(i);
      if (text >= 0 && output < dimension)
        vectors[text * dimension + output] = sums.x[i] + bias[output];
    }
  }
}

// Takes a classifier's softmax, or centres and scales a vector, after which Pearson's r is a dot
// product. A text with no tokens gets zeros.
__device__ __forceinline__ void normalize(const Thread& me, bool classifier, float* vector,
                                          int size) {
  float top = -INFINITY, sum = 0, total = 0;
  for (int i = 0; i < size; ++i) {
    top = fmaxf(top, vector[i]);
    sum += vector[i];
  }
  const float shift = classifier ? top : sum / fmaxf(size, 1);
  for (int i = 0; i < size; ++i) {
    const float x = vector[i] - shift;
    total += classifier ? __expf(x) : x * x;
  }
  const float scale = 1 / fmaxf(classifier ? total : sqrtf(total), 1e-12f);
  __syncthreads();  // the row's other threads have read it too

  for (int i = me.part; i < size; i += kParts) {
    const float x = vector[i] - shift;
    vector[i] = me.length ? (classifier ? __expf(x) : x) * scale : 0;
  }
}

}  // namespace

// `batch` holds three arrays: the texts' positions, longest text first; where each text's ids
// begin, and where the last one's end; and the ids. `states` and `logits` are room to work in.
extern "C" __global__ void __launch_bounds__(kThreads, 1)
    encode(const Projection* table, const half* recurrent, const half* attention_matrix,
           const float* attention_bias, const float* context, const half* dense_matrix,
           const float* dense_bias, const int* batch, half* states, float* logits, float* vectors,
           float* attention, int texts, int dimension, int classifier) {
  __shared__ Shared shared;
  const int *const order = batch, *const offsets = order + texts, *const ids = offsets + texts + 1;

  Thread me;
  me.warp = threadIdx.x / 32;
  me.row = threadIdx.x / kParts;
  me.part = threadIdx.x % kParts;
  const int rank = blockIdx.x * kTile + me.row, text = rank < texts ? order[rank] : -1;
  me.start = text < 0 ? 0 : offsets[text];
  me.length = text < 0 ? 0 : offsets[text + 1] - me.start;
  if (me.part == 0) {
    shared.texts[me.row] = text;
    shared.starts[me.row] = me.start;
    shared.lengths[me.row] = me.length;
  }
  for (int i = threadIdx.x; i < kTile * kTile; i += kThreads) shared.places[i] = i;
  __syncthreads();

  // CUDA does not say which thread holds which sum. Loading a matrix of positions tells.
  Sums places;
  wmma::load_matrix_sync(places, shared.places, kTile, wmma::mem_row_major);
#pragma unroll
  for (int i = 0; i < kHeld; ++i) me.places[i] = int(places.x[i]);

#pragma unroll 1
  for (int direction = 0; direction < 2; ++direction)
    recur(shared, me, direction, ids, table, recurrent, states);
  __syncthreads();
#pragma unroll 1
  for (int unit = 0; unit < ATTENTION; unit += kUnits)
    attend(shared, me, states, attention_matrix, attention_bias, context, unit, logits);
  __syncthreads();
  pool(shared, me, classifier, states, logits, attention);
  __syncthreads();
  dense(shared, me, dense_matrix, dense_bias, dimension, vectors);
  __syncthreads();
  normalize(me, classifier, vectors + (text < 0 ? 0 : text * dimension), text < 0 ? 0 : dimension);
}
