//! Takes system calls away, as a container does.

#![allow(unsafe_code)]

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};

/// Makes a system call fail with `errno` in this thread, and in those that it starts.
pub fn deny(call: libc::c_long, errno: i32) {
    let mut filter = [
        (BPF_LD | BPF_W | BPF_ABS, 0, 0),
        (BPF_JMP | BPF_JEQ, 1, call as u32),
        (BPF_RET, 0, libc::SECCOMP_RET_ERRNO | errno as u32),
        (BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ]
    .map(|(code, jf, k)| libc::sock_filter { code: code as u16, jt: 0, jf, k });
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true).unwrap();
    // SAFETY: the kernel only reads the program.
    let result = unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) };
    assert_eq!(result, 0, "there is no seccomp here");
}
