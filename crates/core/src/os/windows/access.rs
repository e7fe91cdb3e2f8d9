//! Owners and access lists, in place of Unix's modes.
//!
//! A private folder lets in its user and SYSTEM, and its files inherit that. SYSTEM and
//! Administrators are trusted as root is: what an elevated process makes belongs to the latter.

use std::ffi::{OsStr, c_void};
use std::fs::{self, Metadata};
use std::io;
use std::os::windows::ffi::OsStrExt as _;
use std::os::windows::io::{FromRawHandle as _, OwnedHandle};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use windows_sys::Win32::Foundation::{GENERIC_ALL, GENERIC_WRITE, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW,
    GetNamedSecurityInfoW, SDDL_REVISION_1, SE_FILE_OBJECT, SetNamedSecurityInfoW,
};
use windows_sys::Win32::Security::{
    ACCESS_ALLOWED_ACE, ACE_HEADER, DACL_SECURITY_INFORMATION, GetAce, GetSecurityDescriptorDacl,
    GetTokenInformation, OWNER_SECURITY_INFORMATION, PROTECTED_DACL_SECURITY_INFORMATION, PSID,
    SECURITY_ATTRIBUTES, TOKEN_QUERY, TOKEN_USER, TokenUser,
};
use windows_sys::Win32::Storage::FileSystem::{
    CreateDirectoryW, DELETE, FILE_APPEND_DATA, FILE_WRITE_DATA, WRITE_DAC, WRITE_OWNER,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::checked;

/// SYSTEM and Administrators.
const TRUSTED: [&str; 2] = ["S-1-5-18", "S-1-5-32-544"];
const WRITING: u32 = FILE_WRITE_DATA
    | FILE_APPEND_DATA
    | DELETE
    | WRITE_DAC
    | WRITE_OWNER
    | GENERIC_WRITE
    | GENERIC_ALL;
const ALLOWING_ENTRY: u8 = 0;
const DENYING_ENTRY: u8 = 1;

/// Creates a folder and its missing parents, for this user alone.
pub fn create_private_folders(path: &Path) -> io::Result<()> {
    if path.as_os_str().is_empty() || path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), create_private_folders)?;
    let descriptor = private_descriptor()?;
    let attributes = SECURITY_ATTRIBUTES {
        nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
        lpSecurityDescriptor: descriptor.0,
        bInheritHandle: 0,
    };
    // SAFETY: the name ends in NUL, and the descriptor outlives the call.
    let created = checked(unsafe { CreateDirectoryW(wide_path(path)?.as_ptr(), &attributes) });
    created.or_else(|error| if path.is_dir() { Ok(()) } else { Err(error) })
}

/// Makes `path` a folder that only this user can enter, or says why it cannot be one.
pub fn claim_folder(path: &Path) -> io::Result<()> {
    create_private_folders(path)?;
    if !fs::symlink_metadata(path)?.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    match Security::of(path)? {
        Security { is_mine: false, .. } => Err(io::Error::other("it belongs to another user")),
        Security { others: 0, .. } => Ok(()),
        Security { .. } => make_private(path),
    }
}

/// Whether this user owns the file. Unix reads the metadata, and Windows the path.
pub fn is_mine(path: &Path, _: &Metadata) -> bool {
    Security::of(path).is_ok_and(|security| security.is_mine)
}

/// Whether other users can neither read nor write the file.
pub fn is_private(path: &Path, _: &Metadata) -> bool {
    Security::of(path).is_ok_and(|security| security.others == 0)
}

/// Whether other users cannot write the file.
pub fn is_unforgeable(path: &Path, _: &Metadata) -> bool {
    Security::of(path).is_ok_and(|security| security.others & WRITING == 0)
}

/// This user's SID.
pub(super) fn user() -> io::Result<&'static str> {
    static USER: OnceLock<String> = OnceLock::new();
    if let Some(user) = USER.get() {
        return Ok(user);
    }
    let (mut token, mut buffer, mut length) = (null_mut(), [0_u64; 32], 0);
    // SAFETY: the token is new, and so ours to close. The buffer is aligned for a `TOKEN_USER`,
    // has room for the longest SID after it, and is read only once the call has filled it.
    let sid = unsafe {
        checked(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token))?;
        let _owned = OwnedHandle::from_raw_handle(token);
        let (size, start) = (size_of_val(&buffer) as u32, buffer.as_mut_ptr());
        checked(GetTokenInformation(token, TokenUser, start.cast(), size, &mut length))?;
        sid_text((*start.cast::<TOKEN_USER>()).User.Sid)?
    };
    Ok(USER.get_or_init(|| sid))
}

struct Security {
    is_mine: bool,
    /// Every right that somebody who is not trusted has.
    others: u32,
}

impl Security {
    fn of(path: &Path) -> io::Result<Self> {
        let (name, user) = (wide_path(path)?, user()?);
        let is_trusted = |sid: String| sid == user || TRUSTED.contains(&sid.as_str());
        let (mut owner, mut list, mut descriptor) = (null_mut(), null_mut(), Local(null_mut()));
        // SAFETY: `owner`, `list` and its entries point into `descriptor`, which outlives them.
        // An entry is read as an allowing one only if its header says that it is.
        unsafe {
            succeeded(GetNamedSecurityInfoW(
                name.as_ptr(),
                SE_FILE_OBJECT,
                OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION,
                &mut owner,
                null_mut(),
                &mut list,
                null_mut(),
                &mut descriptor.0,
            ))?;
            let is_mine = !owner.is_null() && is_trusted(sid_text(owner)?);
            // No list at all, as on FAT, lets everybody in.
            if list.is_null() {
                return Ok(Self { is_mine, others: u32::MAX });
            }
            let mut others = 0;
            for index in 0..(*list).AceCount {
                let mut entry = null_mut();
                checked(GetAce(list, index.into(), &mut entry))?;
                others |= match (*entry.cast::<ACE_HEADER>()).AceType {
                    ALLOWING_ENTRY => {
                        let entry = entry.cast::<ACCESS_ALLOWED_ACE>();
                        let sid = sid_text((&raw mut (*entry).SidStart).cast())?;
                        if is_trusted(sid) { 0 } else { (*entry).Mask }
                    }
                    DENYING_ENTRY => 0,
                    _ => u32::MAX,
                };
            }
            Ok(Self { is_mine, others })
        }
    }
}

fn make_private(path: &Path) -> io::Result<()> {
    let (name, descriptor) = (wide_path(path)?, private_descriptor()?);
    let (mut list, mut is_present, mut is_default) = (null_mut(), 0, 0);
    // SAFETY: `list` points into `descriptor`, which outlives both calls.
    unsafe {
        checked(GetSecurityDescriptorDacl(
            descriptor.0,
            &mut is_present,
            &mut list,
            &mut is_default,
        ))?;
        let parts = DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION;
        let (name, same) = (name.as_ptr(), null_mut());
        succeeded(SetNamedSecurityInfoW(name, SE_FILE_OBJECT, parts, same, same, list, null()))
    }
}

/// Inherits nothing, and passes full access for this user and SYSTEM on to files and folders.
fn private_descriptor() -> io::Result<Local> {
    let user = user()?;
    let text = wide(format!("O:{user}D:P(A;OICI;FA;;;{user})(A;OICI;FA;;;SY)").as_ref());
    let mut descriptor = Local(null_mut());
    // SAFETY: the text ends in NUL.
    checked(unsafe {
        ConvertStringSecurityDescriptorToSecurityDescriptorW(
            text.as_ptr(),
            SDDL_REVISION_1,
            &mut descriptor.0,
            null_mut(),
        )
    })?;
    Ok(descriptor)
}

/// # Safety
/// `sid` must point at a SID.
unsafe fn sid_text(sid: PSID) -> io::Result<String> {
    let mut text = null_mut();
    // SAFETY: on success the text ends in NUL, and is ours to free.
    unsafe {
        checked(ConvertSidToStringSidW(sid, &mut text))?;
        let _owned = Local(text.cast());
        let units: Vec<u16> = (0..).map(|at| *text.add(at)).take_while(|unit| *unit != 0).collect();
        Ok(String::from_utf16_lossy(&units))
    }
}

/// Memory that Windows has allocated for its caller, or null.
struct Local(*mut c_void);

impl Drop for Local {
    fn drop(&mut self) {
        // SAFETY: nothing else frees it.
        unsafe { LocalFree(self.0) };
    }
}

/// In the `\\?\` form, which lifts the limit of 260 characters.
fn wide_path(path: &Path) -> io::Result<Vec<u16>> {
    let path = std::path::absolute(path)?;
    let (prefix, skipped) = match path.as_os_str().as_encoded_bytes() {
        [b'\\', b'\\', b'?' | b'.', ..] => ("", 0),
        [b'\\', b'\\', ..] => (r"\\?\UNC", 1),
        _ => (r"\\?\", 0),
    };
    Ok(prefix.encode_utf16().chain(wide(path.as_os_str()).into_iter().skip(skipped)).collect())
}

fn wide(text: &OsStr) -> Vec<u16> {
    text.encode_wide().chain([0]).collect()
}

fn succeeded(code: u32) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code.cast_signed())) }
}
