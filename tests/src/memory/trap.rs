//! Shows each machine instruction that touches some pages, as a bus would see it.
//!
//! The pages are closed, so an access faults. The handler looks at the instruction, opens the page
//! for that one step, and closes it again. A watch serves only the thread that made it.

#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::Once;

const PAGE: usize = 4096;
const SINGLE_STEP: i64 = 1 << 8;
const FAULT_ON_WRITE: i64 = 1 << 1;

/// What one instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It is about to read one aligned 32-bit word.
    Load,
    /// It has written this aligned 32-bit word, without reading it.
    Store(u32),
    /// It has read an aligned 32-bit word, and written this back.
    Update(u32),
    /// Anything else: narrower, wider, unaligned or locked. These are its first bytes.
    Other([u8; 4]),
}

struct Watched {
    pages: Range<usize>,
    observe: Box<dyn FnMut(usize, Access)>,
}

thread_local! {
    static WATCHED: RefCell<Vec<Watched>> = const { RefCell::new(Vec::new()) };
    /// The addresses whose pages are open for the present step. One instruction can need four.
    static OPEN: Cell<[usize; 4]> = const { Cell::new([0; 4]) };
    /// The address of the word that the present step writes, and whether it reads it too.
    static WRITING: Cell<Option<(usize, bool)>> = const { Cell::new(None) };
}

/// Closed pages, which are readable and writable again once this is dropped.
pub struct Watch(Range<usize>);

impl Watch {
    /// Calls `observe`, which must not panic, with the offset of each access to `pages`.
    ///
    /// # Safety
    /// They are whole pages, can be made writable, stay mapped, and no other thread uses them.
    pub unsafe fn new(pages: Range<usize>, observe: impl FnMut(usize, Access) + 'static) -> Self {
        static HANDLERS: Once = Once::new();
        HANDLERS.call_once(|| {
            handle(libc::SIGSEGV, Some(on_fault));
            handle(libc::SIGTRAP, Some(on_step));
        });
        let watched = Watched { pages: pages.clone(), observe: Box::new(observe) };
        WATCHED.with_borrow_mut(|all| all.push(watched));
        protect(pages.clone(), libc::PROT_NONE);
        Self(pages)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        protect(self.0.clone(), libc::PROT_READ | libc::PROT_WRITE);
        WATCHED.with_borrow_mut(|all| all.retain(|watched| watched.pages != self.0));
    }
}

type Handler = extern "C" fn(c_int, &libc::siginfo_t, &mut libc::ucontext_t);

fn handle(signal: c_int, handler: Option<Handler>) {
    // SAFETY: all zeros is the default action, and a handler has the type that the flag promises.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) =
            (handler.map_or(libc::SIG_DFL, |handler| handler as usize), libc::SA_SIGINFO);
        libc::sigaction(signal, &action, std::ptr::null_mut());
    }
}

fn protect(pages: Range<usize>, access: c_int) {
    // SAFETY: these are pages that the maker of a watch has given up to it.
    assert_eq!(unsafe { libc::mprotect(pages.start as *mut c_void, pages.len(), access) }, 0);
}

fn page(address: usize) -> Range<usize> {
    address / PAGE * PAGE..(address / PAGE + 1) * PAGE
}

fn report(address: usize, access: Access) {
    WATCHED.with_borrow_mut(|all| {
        for watched in all.iter_mut().filter(|watched| watched.pages.contains(&address)) {
            (watched.observe)(address - watched.pages.start, access);
        }
    });
}

/// The opcode of an instruction whose operand in memory is known to have 32 bits.
fn word_opcode(code: [u8; 4]) -> Option<u8> {
    let (wide, opcode) = match code {
        [rex @ 0x40..=0x4F, opcode, ..] => (rex & 8 != 0, opcode),
        [opcode, ..] => (false, opcode),
    };
    let is_word = match opcode {
        // `movsxd`.
        0x63 => true,
        // `mov`, and the arithmetic into which a compiler folds a load.
        0x89 | 0xC7 | 0x8B | 0x81 | 0x83 | 0x85 | 0xF7 => !wide,
        _ => !wide && opcode < 0x40 && matches!(opcode & 7, 1 | 3),
    };
    is_word.then_some(opcode)
}

extern "C" fn on_fault(_: c_int, info: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    let registers = &mut context.uc_mcontext.gregs;
    // SAFETY: a SIGSEGV has an address.
    let address = unsafe { info.si_addr() }.addr();
    if !WATCHED.with_borrow(|all| all.iter().any(|watched| watched.pages.contains(&address))) {
        return handle(libc::SIGSEGV, None);
    }
    // SAFETY: the instruction has been fetched, and more code follows it.
    let code = unsafe { (registers[libc::REG_RIP as usize] as *const [u8; 4]).read() };
    let writes = registers[libc::REG_ERR as usize] & FAULT_ON_WRITE != 0;
    match word_opcode(code).filter(|_| address.is_multiple_of(4)) {
        Some(opcode) if writes => WRITING.set(Some((address, !matches!(opcode, 0x89 | 0xC7)))),
        Some(_) => report(address, Access::Load),
        None => report(address, Access::Other(code)),
    }
    let [a, b, c, _] = OPEN.get();
    OPEN.set([address, a, b, c]);
    protect(page(address), libc::PROT_READ | libc::PROT_WRITE);
    registers[libc::REG_EFL as usize] |= SINGLE_STEP;
}

extern "C" fn on_step(_: c_int, _: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    if let Some((address, reads)) = WRITING.take() {
        // SAFETY: the word is aligned, and its page is open.
        let word = unsafe { (address as *const u32).read_volatile() };
        report(address, if reads { Access::Update(word) } else { Access::Store(word) });
    }
    for address in OPEN.take().into_iter().filter(|&address| address != 0) {
        protect(page(address), libc::PROT_NONE);
    }
    context.uc_mcontext.gregs[libc::REG_EFL as usize] &= !SINGLE_STEP;
}
