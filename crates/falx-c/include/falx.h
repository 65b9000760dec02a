/* falx's pointer mappers. Made by cbindgen: `FALX_BLESS=1 cargo test -p falx-c` rewrites it. */

#ifndef FALX_H
#define FALX_H

#include <stddef.h>

/**
 * How a call ended. After a failure, `falx_last_error` says more. Later versions may add values.
 */
typedef enum FalxStatus {
  /**
   * It succeeded.
   */
  FALX_STATUS_OK = 0,
  /**
   * A host pointer is null, or a copy's two sides overlap.
   */
  FALX_STATUS_INVALID_ARGUMENT = 1,
  /**
   * A virtual pointer is null, misaligned, or outside every live block.
   */
  FALX_STATUS_INVALID_POINTER = 2,
  /**
   * A size overflows, or there are too many blocks.
   */
  FALX_STATUS_LIMIT_EXCEEDED = 3,
  /**
   * The host or the device has no room.
   */
  FALX_STATUS_OUT_OF_MEMORY = 4,
  /**
   * A kernel, or other Rust code, panicked.
   */
  FALX_STATUS_PANIC = 5,
  /**
   * Anything else, such as a device that cannot be used.
   */
  FALX_STATUS_FAILED = 6,
} FalxStatus;

/**
 * Either kind of mapper. Any thread may use it.
 */
typedef struct FalxMapper FalxMapper;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Makes a managed mapper whose first address is `base`, a multiple of 16 such as 4096.
 *
 * # Safety
 * `out` is null or can be written.
 */
enum FalxStatus falx_mapper_new(size_t base, struct FalxMapper **out);

/**
 * Frees a mapper from `falx_mapper_new`, with its blocks. Null and the legacy mapper are ignored.
 *
 * # Safety
 * A managed mapper is not used again.
 */
enum FalxStatus falx_mapper_delete(struct FalxMapper *mapper);

/**
 * The process's legacy mapper, whose pointers hold a 16-bit id and a 48-bit offset.
 */
const struct FalxMapper *falx_legacy_mapper(void);

/**
 * Makes a block of zeros. A size of zero gives null.
 *
 * # Safety
 * `out` is null or can be written.
 */
enum FalxStatus falx_malloc(const struct FalxMapper *mapper, size_t bytes, void **out);

/**
 * Frees the block that `pointer` is in, unless it is null.
 */
enum FalxStatus falx_free(const struct FalxMapper *mapper, const void *pointer);

/**
 * Gives the bytes from the start of the pointer's block to the pointer.
 *
 * # Safety
 * `out` is null or can be written.
 */
enum FalxStatus falx_offset(const struct FalxMapper *mapper, const void *pointer, size_t *out);

/**
 * Gives the number of live blocks.
 *
 * # Safety
 * `out` is null or can be written.
 */
enum FalxStatus falx_count(const struct FalxMapper *mapper, size_t *out);

/**
 * Frees every block.
 */
enum FalxStatus falx_clear(const struct FalxMapper *mapper);

/**
 * Starts a copy between two virtual pointers. Whatever later uses the bytes waits for it.
 */
enum FalxStatus falx_memcpy(const struct FalxMapper *mapper,
                            void *to,
                            const void *from,
                            size_t bytes);

/**
 * Starts setting bytes to the low 8 bits of `value`. Whatever later uses them waits for it.
 */
enum FalxStatus falx_memset(const struct FalxMapper *mapper, void *to, int value, size_t bytes);

/**
 * Copies from the host to the virtual pointer `to`.
 *
 * # Safety
 * `from` is null or has that many bytes.
 */
enum FalxStatus falx_memcpy_from_host(const struct FalxMapper *mapper,
                                      void *to,
                                      const void *from,
                                      size_t bytes);

/**
 * Waits for the kernels that write the bytes at the virtual pointer `from`, and copies them to the
 * host. It reports the failure of such a kernel.
 *
 * # Safety
 * `to` is null or has room for that many bytes.
 */
enum FalxStatus falx_memcpy_to_host(const struct FalxMapper *mapper,
                                    void *to,
                                    const void *from,
                                    size_t bytes);

/**
 * The message of this thread's latest failure, which is valid until its next. It is never null.
 */
const char *falx_last_error(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* FALX_H */
