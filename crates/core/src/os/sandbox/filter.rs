//! The seccomp filter. It refuses the calls that would reach past the namespaces.

use std::collections::BTreeMap;

use seccompiler::SeccompCmpOp::{Eq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

/// An x32 call has the architecture of x86-64, and this bit in its number.
const X32_BIT: u32 = 0x4000_0000;

const F_SETSIG: u64 = 10;

/// The program as bubblewrap reads it. A call of another architecture ends its process.
pub(super) fn compile() -> Result<Vec<u8>, BackendError> {
    // The kernel reads only the low 32 bits of these arguments, so no more may be compared.
    let rule = |conditions: &[(u8, _, u64)]| {
        let conditions = conditions.iter().cloned().map(|(argument, comparison, value)| {
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value)
        });
        SeccompRule::new(conditions.collect::<Result<_, _>>()?)
    };
    let mut refused = BTreeMap::new();
    refused.extend([
        // The kernel's keyrings, which may hold the cache's key.
        (libc::SYS_keyctl, vec![]),
        (libc::SYS_add_key, vec![]),
        (libc::SYS_request_key, vec![]),
        // It can make calls that this filter does not see.
        (libc::SYS_io_uring_setup, vec![]),
        (libc::SYS_io_uring_enter, vec![]),
        (libc::SYS_io_uring_register, vec![]),
        // A virtual machine's way to its host.
        (libc::SYS_socket, vec![rule(&[(0, Eq, libc::AF_VSOCK as _)])?]),
        // Typing into the terminal.
        (
            libc::SYS_ioctl,
            vec![rule(&[(1, Eq, libc::TIOCSTI as _)])?, rule(&[(1, Eq, libc::TIOCLINUX as _)])?],
        ),
        // Its process group has the run in it, which must live to revoke. Editors suspend the group.
        (libc::SYS_kill, vec![rule(&[(0, Eq, 0), (1, Ne, libc::SIGTSTP as _)])?]),
        // With this, the terminal could be made to send that group KILL.
        (libc::SYS_fcntl, vec![rule(&[(1, Eq, F_SETSIG)])?]),
    ]);
    let (refuse, architecture) = (SeccompAction::Errno(libc::EPERM as _), std::env::consts::ARCH);
    let filter =
        SeccompFilter::new(refused, SeccompAction::Allow, refuse, architecture.try_into()?)?;

    let step = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let end_x32_calls = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JSET | libc::BPF_K, X32_BIT, 1),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_KILL_PROCESS, 0),
    ];
    let mut bytes = Vec::new();
    for step in end_x32_calls.into_iter().chain(BpfProgram::try_from(filter)?) {
        bytes.extend(
            [&step.code.to_ne_bytes()[..], &[step.jt, step.jf], &step.k.to_ne_bytes()].concat(),
        );
    }
    Ok(bytes)
}
