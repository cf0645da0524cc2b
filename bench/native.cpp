// The parts of the benchmark that need C++: FFTW as a peer, and the loops that
// measure the hardware's limits. native.py calls them.

#include <fftw3.h>
#ifdef __AVX__
#include <immintrin.h>
#endif

#include <array>
#include <complex>
#include <cstdint>
#include <numeric>

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif
using Vector = float __attribute__((vector_size(kVectorBytes)));

/// Writes around the cache, where the processor has a store for that.
static void stream(Vector *to, Vector value) {
#if defined(__AVX512F__)
  _mm512_stream_ps(reinterpret_cast<float *>(to), value);
#elif defined(__AVX__)
  _mm256_stream_ps(reinterpret_cast<float *>(to), value);
#else
  *to = value;
#endif
}

/// Reads `Inputs` arrays and, unless `out` is null, writes one.
template <int Inputs, bool Streams>
static float moveMemory(const Vector *const *in, Vector *out, int64_t count) {
  const Vector *a = in[0];
  const Vector *b = in[Inputs - 1];
  float total = 0;
#pragma omp parallel reduction(+ : total)
  {
    std::array<Vector, 4> sums{};
#pragma omp for schedule(static) nowait
    for (int64_t first = 0; first < count - 3; first += 4)
      for (int64_t i = 0; i < 4; ++i) {
        Vector value = Inputs == 1 ? a[first + i] : a[first + i] + b[first + i];
        if (!out)
          sums[i] += value;
        else if (Streams)
          stream(out + first + i, value);
        else
          out[first + i] = value + 1;
      }
    total += (sums[0] + sums[1] + sums[2] + sums[3])[0];
  }
  return total;
}

static void transform(void *plan, std::complex<double> *in,
                      std::complex<double> *out) {
  fftw_execute_dft(static_cast<fftw_plan>(plan),
                   reinterpret_cast<fftw_complex *>(in),
                   reinterpret_cast<fftw_complex *>(out));
}

static void transform(void *plan, std::complex<float> *in,
                      std::complex<float> *out) {
  fftwf_execute_dft(static_cast<fftwf_plan>(plan),
                    reinterpret_cast<fftwf_complex *>(in),
                    reinterpret_cast<fftwf_complex *>(out));
}

template <typename Real>
static void filter(void *forward, void *backward, void *x, void *h, void *y,
                   int64_t rows, int64_t length) {
  using Complex = std::complex<Real>;
  Real scale = 1 / static_cast<Real>(length);
#pragma omp parallel
  {
    auto *spectrum =
        static_cast<Complex *>(fftw_malloc(length * sizeof(Complex)));
#pragma omp for schedule(static)
    for (int64_t row = 0; row < rows; ++row) {
      transform(forward, static_cast<Complex *>(x) + row * length, spectrum);
      for (int64_t i = 0; i < length; ++i)
        spectrum[i] *= static_cast<Complex *>(h)[i] * scale;
      transform(backward, spectrum, static_cast<Complex *>(y) + row * length);
    }
    fftw_free(spectrum);
  }
}

extern "C" {

/// Runs independent multiply-adds on all threads; returns how many f32
/// operations that was.
int64_t runPeak(float factor) {
  constexpr int kChains = 12;
  constexpr int64_t kTrips = 1 << 20;
  int64_t operations = 0;
#pragma omp parallel reduction(+ : operations)
  {
    std::array<Vector, kChains> chains;
    for (int i = 0; i < kChains; ++i)
      chains[i] = Vector{} + static_cast<float>(i);
    for (int64_t trip = 0; trip < kTrips; ++trip)
      for (Vector &chain : chains)
        chain = chain * factor + factor;
    // The count depends on every chain, so that none is dropped.
    if (std::reduce(chains.begin(), chains.end())[0] > 0)
      operations += kTrips * kChains * 2 * (kVectorBytes / 4);
  }
  return operations;
}

float runTraffic(const Vector *const *in, int inputs, Vector *out,
                 int64_t bytes, bool streams) {
  constexpr std::array kLoops{moveMemory<1, false>, moveMemory<1, true>,
                              moveMemory<2, false>, moveMemory<2, true>};
  return kLoops[2 * (inputs - 1) + streams](in, out, bytes / kVectorBytes);
}

/// Planning overwrites both arrays.
void *planRows(int length, int rows, void *in, void *out, int sign,
               bool isDouble, int threads) {
  if (isDouble) {
    fftw_init_threads();
    fftw_plan_with_nthreads(threads);
    return fftw_plan_many_dft(1, &length, rows, static_cast<fftw_complex *>(in),
                              nullptr, 1, length,
                              static_cast<fftw_complex *>(out), nullptr, 1,
                              length, sign, FFTW_MEASURE);
  }
  fftwf_init_threads();
  fftwf_plan_with_nthreads(threads);
  return fftwf_plan_many_dft(1, &length, rows, static_cast<fftwf_complex *>(in),
                             nullptr, 1, length,
                             static_cast<fftwf_complex *>(out), nullptr, 1,
                             length, sign, FFTW_MEASURE);
}

void runPlan(void *plan, bool isDouble) {
  if (isDouble)
    fftw_execute(static_cast<fftw_plan>(plan));
  else
    fftwf_execute(static_cast<fftwf_plan>(plan));
}

/// Filters one row at a time, so that it stays in the cache. The plans are for
/// one row, out of place.
void filterRows(void *forward, void *backward, void *x, void *h, void *y,
                int64_t rows, int64_t length, bool isDouble) {
  (isDouble ? filter<double> : filter<float>)(forward, backward, x, h, y, rows,
                                              length);
}
}
