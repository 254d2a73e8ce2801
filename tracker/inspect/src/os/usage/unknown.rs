use std::io;

pub(crate) fn of_process(_process_id: u32) -> io::Result<super::Usage> {
    Err(io::ErrorKind::Unsupported.into())
}
