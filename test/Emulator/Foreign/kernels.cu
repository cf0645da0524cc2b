// Kernels for nvcc to compile and the emulator to run. test_nvcc.py has their references.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

#define KERNEL extern "C" __global__ void

static __device__ int number() { return blockIdx.x * blockDim.x + threadIdx.x; }

KERNEL transpose(const float *x, float *y, int rows, int columns) {
  __shared__ float tile[32][33];
  int row = blockIdx.y * 32, column = blockIdx.x * 32;
  for (int i = threadIdx.y; i < 32; i += blockDim.y)
    if (row + i < rows && column + threadIdx.x < columns)
      tile[i][threadIdx.x] = x[(row + i) * columns + column + threadIdx.x];
  __syncthreads();
  for (int i = threadIdx.y; i < 32; i += blockDim.y)
    if (column + i < columns && row + threadIdx.x < rows)
      y[(column + i) * rows + row + threadIdx.x] = tile[threadIdx.x][i];
}

KERNEL statistics(const int *x, double *sum, int *extremes, unsigned *histogram) {
  extern __shared__ unsigned bins[];
  if (threadIdx.x < 16)
    bins[threadIdx.x] = 0;
  __syncthreads();
  int value = x[number()];
  atomicAdd(&bins[value & 15], 1);
  atomicMin(&extremes[0], value);
  atomicMax(&extremes[1], value);
  double part = value;
  for (int distance = 16; distance > 0; distance /= 2)
    part += __shfl_down_sync(~0u, part, distance);
  if (threadIdx.x % 32 == 0)
    atomicAdd(sum, part);
  __syncthreads();
  if (threadIdx.x < 16)
    atomicAdd(&histogram[threadIdx.x], bins[threadIdx.x]);
}

KERNEL lanes(const int *x, int *y) {
  int value = x[number()], scan = value;
  for (int distance = 1; distance < 8; distance *= 2) {
    int before = __shfl_up_sync(~0u, scan, distance, 8);
    scan += threadIdx.x % 8 >= distance ? before : 0;
  }
  int *out = y + 4 * number();
  out[0] = scan;
  out[1] = __shfl_sync(~0u, value, 3, 16);
  out[2] = __popc(__ballot_sync(~0u, value > 0));
  out[3] = __any_sync(~0u, value > 97) + 2 * __all_sync(~0u, value > -98);
}

template <typename T> static __device__ void functions(const T *in, T *y) {
  T x = in[number()], size = fabs(x), unit = x / (size + 1);
  T results[] = {sin(x),    cos(x),     tan(x),      exp(unit * 30),  log(size),   log1p(size),
                 tanh(x),   erf(x),     atan2(x, unit), asin(unit / 2), cbrt(x),   pow(size, unit),
                 sqrt(size), rsqrt(size), fmod(x, T(3)), rint(x),       floor(x),  expm1(unit)};
  for (int i = 0; i < 18; ++i)
    y[18 * number() + i] = results[i];
}
KERNEL functions32(const float *x, float *y) { functions(x, y); }
KERNEL functions64(const double *x, double *y) { functions(x, y); }

KERNEL bits(const unsigned long long *x, unsigned long long *y) {
  unsigned long long a = x[2 * number()], b = x[2 * number() + 1];
  unsigned low = a, high = a >> 32;
  unsigned long long results[] = {
      __umul64hi(a, b),
      (unsigned long long)__mul64hi(a, b),
      a / (b | 1),
      (unsigned long long)((long long)a % (long long)(b | 1)),
      (unsigned long long)__clzll(b),
      __brevll(a),
      __byte_perm(low, high, b & 0x7777),
      __funnelshift_l(low, high, b),
      (unsigned long long)((long long)(a << 20) >> 53),
      (unsigned long long)(((unsigned __int128)a * b + ((unsigned __int128)b << 3)) >> 60)};
  for (int i = 0; i < 10; ++i)
    y[10 * number() + i] = results[i];
}

KERNEL halves(const __half2 *x, __half2 *y, __nv_bfloat162 *z) {
  __half2 a = x[number()], b = __lowhigh2highlow(a);
  y[number()] = __hmax2(__hfma2(a, b, a), __hneg2(b));
  z[number()] = __float22bfloat162_rn(__half22float2(a));
}

static __device__ __noinline__ int2 collatz(int n) {
  int2 found{0, n};
  for (; n != 1; ++found.x) {
    n = n % 2 ? 3 * n + 1 : n / 2;
    found.y = max(found.y, n);
  }
  return found;
}
__constant__ int weights[4] = {2, 3, 5, 7};
KERNEL calls(int *y) {
  int n = number() + 1;
  int2 found = n % 3 ? collatz(n) : collatz(2 * n);
  y[number()] = found.x * weights[n % 4] + found.y;
}

// Sums the rows of x, each in the opposite order, through two buffers.
KERNEL pipelined(const float4 *x, float4 *y, int rows) {
  __shared__ float4 buffers[2][64];
  float4 sum{};
  for (int row = 0; row <= rows; ++row) {
    if (row < rows)
      __pipeline_memcpy_async(&buffers[row % 2][threadIdx.x], &x[row * 64 + threadIdx.x], 16);
    __pipeline_commit();
    __pipeline_wait_prior(1);
    __syncthreads();
    if (row > 0) {
      float4 v = buffers[(row - 1) % 2][63 - threadIdx.x];
      sum = {sum.x + v.w, sum.y + v.z, sum.z + v.y, sum.w + v.x};
    }
    __syncthreads();
  }
  y[threadIdx.x] = sum;
}
