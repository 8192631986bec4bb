/* The system calls that are known by name, and the details that are reported of a watched one. */
#include "watch.h"

#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define LARGE_READ (32 << 10) /* from which its page faults are counted */
#define PARTS_REPORTED 16

#define CALL(name, shape) [SYS_##name] = {#name, shape}
#define PLAIN(name) [SYS_##name] = {#name, 0}

/* clang-format off */
static const struct {
    const char *name;
    unsigned shape;
} known[] = {
    CALL(read, FD | READS), CALL(pread64, FD | READS), CALL(recvfrom, FD | READS),
    CALL(readv, FD | READS | VECTOR), CALL(preadv, FD | READS | VECTOR),
    CALL(preadv2, FD | READS | VECTOR), CALL(recvmsg, FD | READS | MESSAGE),
    CALL(write, FD | WRITES), CALL(pwrite64, FD | WRITES), CALL(sendto, FD | WRITES),
    CALL(writev, FD | WRITES | VECTOR), CALL(pwritev, FD | WRITES | VECTOR),
    CALL(pwritev2, FD | WRITES | VECTOR), CALL(sendmsg, FD | WRITES | MESSAGE),
    CALL(vmsplice, FD | WRITES | VECTOR | TUNES), CALL(sendmmsg, FD), CALL(recvmmsg, FD),
    CALL(splice, FD | SPLICES), CALL(sendfile, FD | SPLICES), CALL(copy_file_range, FD | SPLICES),
    CALL(tee, FD), CALL(fsync, FD | TUNES), CALL(fdatasync, FD | TUNES), CALL(syncfs, FD | TUNES),
    CALL(sync_file_range, FD | TUNES), CALL(msync, TUNES), CALL(sync, TUNES),
    CALL(openat, PATH_AT), CALL(newfstatat, PATH_AT), CALL(statx, PATH_AT),
    CALL(faccessat, PATH_AT), CALL(readlinkat, PATH_AT), CALL(unlinkat, PATH_AT),
    CALL(mkdirat, PATH_AT), CALL(renameat2, PATH_AT), CALL(utimensat, PATH_AT),
    CALL(fchmodat, PATH_AT), CALL(fchownat, PATH_AT), CALL(statfs, PATH), CALL(chdir, PATH),
    CALL(getxattr, PATH), CALL(lgetxattr, PATH), CALL(close, FD), CALL(fstat, FD), CALL(lseek, FD),
    CALL(fcntl, FD | TUNES), CALL(ioctl, FD), CALL(flock, FD), CALL(ftruncate, FD),
    CALL(fallocate, FD), CALL(getdents64, FD), CALL(fchmod, FD), CALL(fchown, FD),
    CALL(fadvise64, FD), CALL(accept, FD), CALL(accept4, FD), CALL(connect, FD),
    CALL(setsockopt, FD), CALL(shutdown, FD), CALL(ppoll, POLLS | RESUMES),
    CALL(madvise, TUNES), CALL(pselect6, RESUMES), CALL(nanosleep, RESUMES), CALL(futex, RESUMES),
    CALL(clock_nanosleep, RESUMES), CALL(wait4, RESUMES), CALL(epoll_pwait, EPOLLS),
    PLAIN(socket), PLAIN(pipe2), PLAIN(dup), PLAIN(dup3), PLAIN(epoll_ctl), PLAIN(sched_yield),
    PLAIN(waitid), PLAIN(rt_sigsuspend), PLAIN(rt_sigtimedwait),
    PLAIN(rt_sigaction), PLAIN(rt_sigprocmask), PLAIN(rt_sigreturn), PLAIN(mmap), PLAIN(munmap),
    PLAIN(mremap), PLAIN(mprotect), PLAIN(brk), PLAIN(clone), PLAIN(clone3), PLAIN(execve),
    PLAIN(exit), PLAIN(exit_group), PLAIN(getrandom), PLAIN(getpid), PLAIN(getppid),
    PLAIN(getcwd), PLAIN(clock_gettime), PLAIN(io_uring_setup), PLAIN(io_uring_enter),
    PLAIN(io_submit), PLAIN(io_getevents), PLAIN(io_uring_register), PLAIN(mincore), PLAIN(mlock),
    PLAIN(munlock), PLAIN(kill), PLAIN(tgkill), PLAIN(gettid), PLAIN(getuid), PLAIN(geteuid),
    PLAIN(uname), PLAIN(sysinfo), PLAIN(getrusage), PLAIN(times), PLAIN(prctl), PLAIN(prlimit64),
    PLAIN(sched_getaffinity), PLAIN(sched_setaffinity), PLAIN(sigaltstack), PLAIN(semop),
    PLAIN(semtimedop), PLAIN(msgsnd), PLAIN(msgrcv), PLAIN(linkat), PLAIN(symlinkat),
    PLAIN(truncate), PLAIN(readahead), PLAIN(getsockopt), PLAIN(bind), PLAIN(socketpair),
    PLAIN(timerfd_settime), PLAIN(process_vm_readv), PLAIN(process_vm_writev),
#ifdef SYS_openat2
    CALL(openat2, PATH_AT), CALL(faccessat2, PATH_AT),
#endif
#ifdef SYS_epoll_pwait2
    PLAIN(epoll_pwait2),
#endif
#ifdef SYS_renameat
    CALL(renameat, PATH_AT),
#endif
#ifdef SYS_open /* newer architectures have none of these */
    CALL(open, PATH), CALL(creat, PATH), CALL(stat, PATH), CALL(lstat, PATH), CALL(access, PATH),
    CALL(readlink, PATH), CALL(unlink, PATH), CALL(mkdir, PATH), CALL(rename, PATH),
    CALL(chmod, PATH), CALL(poll, POLLS | RESUMES), CALL(select, RESUMES),
    CALL(epoll_wait, EPOLLS), PLAIN(pause), PLAIN(fork), PLAIN(vfork), PLAIN(pipe), PLAIN(dup2),
    PLAIN(link), PLAIN(symlink), PLAIN(rmdir),
#endif
};
/* clang-format on */

static bool is_known(long number)
{
    return number >= 0 && (size_t)number < sizeof(known) / sizeof(known[0]) && known[number].name;
}

unsigned shape_of(long number)
{
    return is_known(number) ? known[number].shape : 0;
}

void emit_name(long number)
{
    if (is_known(number))
        event_text("name", known[number].name);
    else if (number >= 0)
        event_raw(",\"name\":\"call %ld\"", number);
}

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, size - at < 8 ? size - at : 8);
        seed = (seed ^ word) * 0x9e3779b97f4a7c15;
        seed ^= seed >> 29;
    }
    return seed;
}

/* How often a hash has been seen, this time included. A collision starts the count again. */
unsigned count_sighting(uint64_t key)
{
    static struct {
        uint64_t key;
        unsigned count;
    } table[1 << 14];
    size_t slot = key % (sizeof(table) / sizeof(table[0]));
    table[slot].count = table[slot].key == key ? table[slot].count + 1 : 1;
    table[slot].key = key;
    return table[slot].count;
}

/* The buffers of a read or a write. */
size_t parts_of(pid_t tid, const struct call *call, struct iovec parts[MAX_PARTS])
{
    unsigned shape = shape_of(call->number);
    uint64_t address = call->args[1], count = call->args[2];
    if (!(shape & (READS | WRITES)))
        return 0;
    if (!(shape & (VECTOR | MESSAGE))) {
        parts[0] = (struct iovec){(void *)address, count};
        return 1;
    }
    if (shape & MESSAGE) {
        struct msghdr message = {0};
        read_memory(tid, address, &message, sizeof(message));
        address = (uint64_t)message.msg_iov;
        count = message.msg_iovlen;
    }
    count = count < MAX_PARTS ? count : MAX_PARTS;
    return read_memory(tid, address, parts, count * sizeof(*parts)) / sizeof(*parts);
}

static bool may_fault(const struct call *call)
{
    unsigned shape = shape_of(call->number);
    return shape & READS && (shape & (VECTOR | MESSAGE) || call->args[2] >= LARGE_READ);
}

bool is_zero_time(pid_t tid, uint64_t address)
{
    uint64_t time[2];
    return read_memory(tid, address, time, sizeof(time)) == sizeof(time) && !time[0] && !time[1];
}

/* Whether it is a poll with a timeout of 0, which cannot sleep. */
static bool is_instant(pid_t tid, const struct call *call)
{
    switch (call->number) {
#ifdef SYS_open
    case SYS_poll:
        return !(int)call->args[2];
    case SYS_select:
        return is_zero_time(tid, call->args[4]);
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
        return !(int)call->args[3];
    case SYS_ppoll:
        return is_zero_time(tid, call->args[2]);
    case SYS_pselect6:
        return is_zero_time(tid, call->args[4]);
#ifdef SYS_epoll_pwait2
    case SYS_epoll_pwait2:
        return is_zero_time(tid, call->args[3]);
#endif
    default:
        return false;
    }
}

/* What must be looked up before the call changes it. */
void call_entered(struct thread *thread)
{
    const struct call *call = &thread->call;
    unsigned shape = shape_of(call->number);
    describe_subject(thread->tid, call, &thread->file, true);
    describe_path(thread->tid, call, thread->path, sizeof(thread->path));
    thread->instant = is_instant(thread->tid, call);
    note_control_buffer(thread, call);
    thread->familiar++;
    if (*thread->path &&
        count_sighting(hash_bytes((uint64_t)thread->pid, thread->path, strlen(thread->path))) == 1)
        thread->familiar = 0;
    if (may_fault(call))
        thread->faults = read_stat(thread).faults;
    if (shape & SPLICES)
        thread->fetched_bytes = read_io(thread).fetched_bytes;
    bool plain_write = shape & WRITES && !(shape & (VECTOR | MESSAGE));
    thread->intact = plain_write ? compare_write(thread, call->args[1], call->args[2]) : 0;
}

static void emit_parts(struct thread *thread)
{
    struct iovec parts[MAX_PARTS];
    size_t count = parts_of(thread->tid, &thread->call, parts);
    uint64_t asked = 0;
    event_raw(",\"parts\":[");
    for (size_t i = 0; i < count; asked += parts[i++].iov_len)
        if (i < PARTS_REPORTED)
            event_raw("%s[%" PRIu64 ",%zu]", i ? "," : "", (uint64_t)parts[i].iov_base,
                      parts[i].iov_len);
    event_raw("]");
    event_int("asked", (int64_t)asked);
}

void emit_call_details(struct thread *thread, int64_t result)
{
    const struct call *call = &thread->call;
    unsigned shape = shape_of(call->number);
    emit_name(call->number);
    for (int i = 0; i < 6; i++)
        event_raw("%s%" PRId64, i ? "," : ",\"args\":[", (int64_t)call->args[i]);
    event_raw("]");
    event_int("result", result);
    event_text("path", thread->path);
    event_int("intact", thread->intact);
    event_int("instant", thread->instant);
    emit_file("file", &thread->file);
    if (result <= 0)
        return;
    if (shape & SPLICES) {
        struct file file;
        describe_other_end(thread->tid, call, &file, true);
        emit_file("other", &file);
        event_int("fetched", (int64_t)(read_io(thread).fetched_bytes - thread->fetched_bytes));
    }
    if (shape & (READS | WRITES))
        emit_parts(thread);
    if (may_fault(call))
        event_int("faults", (int64_t)(read_stat(thread).faults - thread->faults));
    if (shape & READS && !(shape & (VECTOR | MESSAGE)))
        remember_read(thread, call->args[1], (uint64_t)result);
}
