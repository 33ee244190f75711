//! Holds a command to named folders, named hosts and a memory limit, on Linux, with no privilege.
//!
//! The gateway starts its own program again as a *launcher*, which confines itself and then becomes
//! the command. Landlock limits its files, and seccomp its sockets. If it may reach any host, it gets
//! a network namespace whose only way out is a listener that the launcher hands to the gateway.

mod hosts;
mod settings;

pub use settings::SandboxSettings;

cfg_select! {
    target_os = "linux" => {
        mod confine;
        mod grants;
        mod launcher;
        mod memory;
        mod namespace;
        mod proxy;
        mod running;

        pub use launcher::become_launcher_if_asked;
        pub(crate) use running::Sandbox;
    }
    _ => {
        mod unsupported;

        pub use unsupported::become_launcher_if_asked;
        pub(crate) use unsupported::Sandbox;
    }
}
