"""How each fix is written in a program's own language."""

_BY_KIND = {
    "small-io": {
        "C": "use fread and fwrite after setvbuf(f, NULL, _IOFBF, 1 << 16), or a larger buffer",
        "Rust": "use a BufReader or a BufWriter, around stdout too: println! flushes each line",
        "Python": "open(..., buffering=1 << 16), read in larger pieces, and drop -u and flush=True",
        "Go": "wrap it in bufio.NewReaderSize or bufio.NewWriterSize(w, 1<<16)",
        "JavaScript": "join the pieces before writing, or cork() the stream",
        "shell": "`read` makes a call a byte, and `echo` one a line; let awk or sed do the loop",
        "dd": "give bs=128K",
    },
    "small-pipe": {
        "C": "fcntl(fd, F_SETPIPE_SZ, size)",
        "Rust": "libc::fcntl(fd, libc::F_SETPIPE_SZ, size)",
        "Python": "fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, size), or Popen(..., pipesize=size)",
        "Go": "unix.FcntlInt(f.Fd(), unix.F_SETPIPE_SZ, size)",
    },
    "offset-cliff": {
        "C": "aligned_alloc(4096, size) starts a page; malloc puts large blocks at offset 16",
        "Rust": "Layout::from_size_align(size, 4096) starts a page; a large Vec is at offset 16",
        "Python": "readinto an mmap.mmap(-1, size), which starts a page",
        "Go": "a buffer from unix.Mmap starts a page",
    },
    "page-faults": {
        "C": "allocate the buffer once, outside the loop",
        "Rust": "read into one Vec that is kept, in place of fs::read or read_to_end",
        "Python": "call readinto on one bytearray, in place of read()",
        "Go": "call Read on one slice, in place of os.ReadFile or io.ReadAll",
    },
    "copy-through": {
        "C": "copy_file_range between files, splice to or from a pipe, sendfile to a socket",
        "Rust": "std::io::copy chooses the call",
        "Python": "shutil.copyfile, os.splice or socket.sendfile",
        "Go": "io.Copy between the *os.File or *net.TCPConn values themselves",
        "shell": "`program < file` saves `cat file | program`",
    },
    "frequent-sync": {
        "C": "write the batch, then call fdatasync once; open without O_SYNC and O_DSYNC",
        "Rust": "write the batch through a BufWriter, then flush and call sync_data once",
        "Python": "write the batch, then flush and call os.fsync once; commit once for many rows",
        "Go": "write the batch through a bufio.Writer, then Flush and call Sync once",
        "JavaScript": "write the batch, then call fs.fsync once",
        "shell": "run sync once after the loop",
        "dd": "give conv=fsync in place of oflag=sync or oflag=dsync",
    },
    "sleeping": {
        "C": "drop the sleep and O_NONBLOCK, or call poll(fds, n, -1)",
        "Rust": "drop thread::sleep, and block in read or Receiver::recv",
        "Python": "drop time.sleep, and block in read, select.select or Queue.get",
        "Go": "drop time.Sleep, and block in Read or on a channel",
        "JavaScript": "act on the stream's events, in place of setTimeout",
        "shell": "drop sleep, and block in read, wait or tail -f",
    },
    "nagle": {
        "C": "writev, or setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &one, sizeof one)",
        "Rust": "a BufWriter flushed once a message, or stream.set_nodelay(true)",
        "Python": "sendall(head + body), or setsockopt(IPPROTO_TCP, TCP_NODELAY, 1)",
        "Go": "net.Buffers, or conn.SetNoDelay(true)",
        "JavaScript": "socket.setNoDelay(true)",
    },
    "reread": {
        "C": "skip the fseek or lseek when already there, pread only the record, or mmap",
        "Rust": "BufReader::seek_relative keeps the buffer, where seek drops it",
        "Python": "read the file once and slice it, or use mmap.mmap",
        "Go": "Discard on the bufio.Reader in place of Seek and Reset, or ReadAt the record",
        "shell": "read it once into a variable, before the loop",
    },
    "metadata": {
        "C": "move fopen, fclose and stat out of the loop",
        "Rust": "move File::open and fs::metadata out of the loop, and keep a BufWriter",
        "Python": "put `with open(...)` around the loop, and keep what os.stat said",
        "Go": "move os.OpenFile and os.Stat out of the loop, and keep a bufio.Writer",
        "JavaScript": "keep one fs.createWriteStream, in place of appendFileSync",
        "shell": "redirect the whole loop, `done >> file`, and not each command in it",
    },
    "user-copy": {
        "C": "double the capacity in realloc, and advance a pointer in place of memmove",
        "Rust": "extend one Vec, and use a VecDeque or a slice in place of drain or remove(0)",
        "Python": "append to a list and join it once, and slice a memoryview",
        "Go": "use a bytes.Buffer or strings.Builder in place of +=",
        "JavaScript": "push the chunks, and call Buffer.concat once",
    },
}


def fix_for(kind: str, advice: str, language: str) -> str:
    """Where the language is not known, or has no way of its own, the fix is given as for C."""
    ways = _BY_KIND.get(kind, {})
    language = language if language in ways else "C"
    if not ways:
        return advice
    where = {"dd": "For dd", "shell": "In a shell"}.get(language, f"In {language}")
    return f"{advice} {where}: {ways[language]}."
