// What Microsoft's msvcrt.lib would give a program, for a machine that has only mingw-w64's import
// libraries: the entry point, thread-local storage, and a few symbols that compilers assume.

#include <windows.h>

#define PLACED(name) __attribute__((section(name), used))

typedef void (*Initializer)(void);
int main(int, char **, char **);
int _configure_narrow_argv(int), _initialize_narrow_environment(void), _crt_atexit(Initializer);

int _fltused;
// The vtable of C++'s `type_info`, which a panic's description points at and nothing calls.
const void *const type_info[1] __asm__("??_7type_info@@6B@");

// The linker sorts each of these groups of sections by name.
PLACED(".CRT$XIA") static const Initializer first_c = 0;
PLACED(".CRT$XIZ") static const Initializer last_c = 0;
PLACED(".CRT$XCA") static const Initializer first_cpp = 0;
PLACED(".CRT$XCZ") static const Initializer last_cpp = 0;
PLACED(".CRT$XLA") static const PIMAGE_TLS_CALLBACK first_callback = 0;
PLACED(".CRT$XLZ") static const PIMAGE_TLS_CALLBACK last_callback = 0;
PLACED(".tls") static char first_local;
PLACED(".tls$ZZZ") static char last_local;

ULONG _tls_index;
const IMAGE_TLS_DIRECTORY _tls_used = {
    (ULONG_PTR)&first_local, (ULONG_PTR)&last_local, (ULONG_PTR)&_tls_index, (ULONG_PTR)(&first_callback + 1),
};

int atexit(Initializer handler) { return _crt_atexit(handler); }

static void run_all(const Initializer *volatile next, const Initializer *volatile end) {
    for (; next < end; next++)
        if (*next) (*next)();
}

void mainCRTStartup(void) {
    _configure_narrow_argv(1);
    _initialize_narrow_environment();
    run_all(&first_c, &last_c);
    run_all(&first_cpp, &last_cpp);
    exit(main(__argc, __argv, 0));
}

// Touches each page of a new frame of `rax` bytes, from the top, so that the stack grows.
__asm__(".globl __chkstk, ___chkstk_ms\n"
        "__chkstk: ___chkstk_ms:\n"
        "   push %rcx\n"
        "   push %rax\n"
        "   lea 24(%rsp), %rcx\n"
        "1: cmp $4096, %rax\n"
        "   jb 2f\n"
        "   sub $4096, %rcx\n"
        "   sub $4096, %rax\n"
        "   test %al, (%rcx)\n"
        "   jmp 1b\n"
        "2: sub %rax, %rcx\n"
        "   test %al, (%rcx)\n"
        "   pop %rax\n"
        "   pop %rcx\n"
        "   ret\n");
