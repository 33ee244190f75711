//! Takes privileges, files and sockets from this process and all that it starts, for good.

use caps::CapSet;
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, Scope, path_beneath_rules,
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use std::collections::BTreeMap;
use std::path::PathBuf;

const DENIED_CALLS: &[libc::c_long] = &[
    // It opens sockets without the system call.
    libc::SYS_io_uring_setup,
    // The user's keys, and memory that other programs share.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_mq_open,
    libc::SYS_msgrcv,
    libc::SYS_msgsnd,
    libc::SYS_shmat,
    libc::SYS_shmget,
    // The process group is what the gateway measures, and ends.
    libc::SYS_setpgid,
    libc::SYS_setsid,
    // No server needs these, and each has led to ways into the kernel.
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
];
/// On x86-64, a system call has a second number, with this bit set.
const X32_BIT: libc::c_long = 0x4000_0000;

/// Landlock then sets `no_new_privs`, so that even root gets none back by running a program.
pub(super) fn drop_capabilities() -> Result<(), caps::errors::CapsError> {
    [CapSet::Effective, CapSet::Permitted, CapSet::Inheritable]
        .into_iter()
        .try_for_each(|set| caps::clear(None, set))
}

/// This also bars the memory and the environment of every process outside the sandbox.
pub(super) fn limit_files(readable: &[PathBuf], writable: &[PathBuf]) -> Result<(), RulesetError> {
    Ruleset::default()
        // Before the third version, any file could still be emptied.
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(ABI::V3))?
        .set_compatibility(CompatLevel::BestEffort)
        .scope(Scope::from_all(ABI::V6))?
        .create()?
        .add_rules(path_beneath_rules(readable, AccessFs::from_read(ABI::V3)))?
        .add_rules(path_beneath_rules(writable, AccessFs::from_all(ABI::V3)))?
        .add_rules(path_beneath_rules(["/dev/null"], AccessFs::from_all(ABI::V3)))?
        .restrict_self()
        .map(drop)
}

/// A Unix socket could reach any service of the user's, so only a connected pair can be made.
pub(super) fn limit_system_calls(has_network: bool) -> Result<(), seccompiler::Error> {
    let argument = |index, comparison, value: libc::c_int| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, comparison, value as u64)
    };
    // A call with no rules is always denied.
    let mut denied = BTreeMap::from_iter(DENIED_CALLS.iter().map(|&call| (call, Vec::new())));
    let mut sockets = Vec::new();
    if has_network {
        let families = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
        let is_other = families.map(|family| argument(0, SeccompCmpOp::Ne, family));
        sockets.push(SeccompRule::new(is_other.into_iter().collect::<Result<_, _>>()?)?);
    }
    denied.insert(libc::SYS_socket, sockets);
    // One of a pair of datagram sockets can still send to any address.
    let mut pairs = Vec::new();
    for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
        pairs.push(SeccompRule::new(vec![argument(1, SeccompCmpOp::MaskedEq(0xf), kind)?])?);
    }
    denied.insert(libc::SYS_socketpair, pairs);
    let of_another_process = SeccompRule::new(vec![argument(0, SeccompCmpOp::Ne, 0)?])?;
    denied.insert(libc::SYS_prlimit64, vec![of_another_process]);
    if cfg!(target_arch = "x86_64") {
        let twins = denied.clone().into_iter().map(|(call, rules)| (call | X32_BIT, rules));
        denied.extend(twins);
    }
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(denied, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}
