//! Python's pickle format, protocols 2 to 5, read as plain data: a call is noted, and never made.

use std::collections::HashMap;
use std::ops::Index;

use super::damaged;
use crate::Result;

/// The first byte of a pickle.
pub const PROTOCOL: u8 = 0x80;

/// Values name each other by number, so neither sharing nor nesting them takes memory or stack.
#[derive(Clone, Copy)]
pub struct Id(usize);

pub enum Value<'a> {
    Integer(i64),
    Text(&'a str),
    Tuple(Vec<Id>),
    Dict(Vec<(Id, Id)>),
    /// A function or a class, without its module.
    Global(&'a str),
    /// A function, and the tuple of its arguments.
    Call(Id, Id),
    /// An object of a class.
    Instance,
    /// The key of something that is stored outside the pickle.
    Persistent(Id),
    /// Anything that no tensor is made of.
    Other,
}

pub struct Pickle<'a> {
    values: Vec<Value<'a>>,
    pub root: Id,
}

impl<'a> Pickle<'a> {
    pub fn read(program: &'a [u8]) -> Result<Self> {
        let mut machine = Machine { rest: program, ..Machine::default() };
        let root = machine.run();
        let fault = || damaged(format_args!("its pickle is unreadable at byte {}", program.len() - machine.rest.len()));
        Ok(Self { root: root.ok_or_else(fault)?, values: machine.values })
    }
}

impl<'a> Index<Id> for Pickle<'a> {
    type Output = Value<'a>;

    fn index(&self, id: Id) -> &Value<'a> {
        &self.values[id.0]
    }
}

/// The stack machine that a pickle is a program for. Every method gives `None` if the program is malformed.
#[derive(Default)]
struct Machine<'a> {
    rest: &'a [u8],
    values: Vec<Value<'a>>,
    stack: Vec<Id>,
    /// The stack's height at each open mark.
    marks: Vec<usize>,
    memo: HashMap<usize, Id>,
}

impl<'a> Machine<'a> {
    fn run(&mut self) -> Option<Id> {
        loop {
            match self.take(1)?[0] {
                b'.' => return self.stack.pop(), // STOP
                opcode => self.step(opcode)?,
            }
        }
    }

    /// Opcodes that make no new value. The comments give their names in Python's `pickletools`.
    fn step(&mut self, opcode: u8) -> Option<()> {
        match opcode {
            PROTOCOL => _ = self.take(1)?,
            0x95 => _ = self.take(8)?,                     // FRAME
            b'(' => self.marks.push(self.stack.len()),     // MARK
            b'0' | b'a' | b'b' => _ = self.stack.pop()?,   // POP, APPEND, BUILD
            b'1' | b'e' | 0x90 => _ = self.pop_to_mark()?, // POP_MARK, APPENDS, ADDITEMS
            b's' | b'u' => {
                // SETITEM, SETITEMS
                let items = if opcode == b's' { self.pop(2)? } else { self.pop_to_mark()? };
                if let Value::Dict(entries) = &mut self.values[self.stack.last()?.0] {
                    entries.extend(items.as_chunks().0.iter().map(|&[key, value]| (key, value)));
                }
            }
            b'q' | b'r' | 0x94 => {
                // BINPUT, LONG_BINPUT, MEMOIZE
                let key =
                    if opcode == 0x94 { self.memo.len() } else { self.number(if opcode == b'q' { 1 } else { 4 })? };
                self.memo.insert(key, *self.stack.last()?);
            }
            b'h' | b'j' => {
                // BINGET, LONG_BINGET
                let key = self.number(if opcode == b'h' { 1 } else { 4 })?;
                self.stack.push(*self.memo.get(&key)?);
            }
            _ => {
                let value = self.make(opcode)?;
                self.stack.push(Id(self.values.len()));
                self.values.push(value);
            }
        }
        Some(())
    }

    fn make(&mut self, opcode: u8) -> Option<Value<'a>> {
        let text = |bytes| str::from_utf8(bytes).map_or(Value::Other, Value::Text);
        Some(match opcode {
            b'K' => Value::Integer(self.number(1)? as i64), // BININT1
            b'M' => Value::Integer(self.number(2)? as i64), // BININT2
            b'J' => signed(self.take(4)?),                  // BININT
            0x8a => signed(self.counted(1)?),               // LONG1
            0x8b => signed(self.counted(4)?),               // LONG4
            0x8c | b'U' | b'C' => text(self.counted(1)?),   // SHORT_BINUNICODE, SHORT_BINSTRING, SHORT_BINBYTES
            b'X' | b'T' | b'B' => text(self.counted(4)?),   // BINUNICODE, BINSTRING, BINBYTES
            0x8d | 0x8e | 0x96 => text(self.counted(8)?),   // BINUNICODE8, BINBYTES8, BYTEARRAY8
            b')' => Value::Tuple(Vec::new()),               // EMPTY_TUPLE
            0x85..=0x87 => Value::Tuple(self.pop(usize::from(opcode - 0x84))?), // TUPLE1 to TUPLE3
            b't' | 0x91 => Value::Tuple(self.pop_to_mark()?), // TUPLE, FROZENSET
            b'}' => Value::Dict(Vec::new()),                // EMPTY_DICT
            b'N' | 0x88 | 0x89 | b']' | 0x8f => Value::Other, // NONE, NEWTRUE, NEWFALSE, EMPTY_LIST, EMPTY_SET
            b'G' => self.take(8).map(|_| Value::Other)?,    // BINFLOAT
            b'Q' => Value::Persistent(self.stack.pop()?),   // BINPERSID
            0x81 => self.pop(2).map(|_| Value::Instance)?,  // NEWOBJ
            0x92 => self.pop(3).map(|_| Value::Instance)?,  // NEWOBJ_EX
            b'c' => Value::Global(self.line().and_then(|_module| self.line())?), // GLOBAL
            0x93 => {
                // STACK_GLOBAL
                let name = self.pop(2)?[1];
                let Value::Text(name) = self.values[name.0] else { return None };
                Value::Global(name)
            }
            b'R' => {
                // REDUCE
                let (arguments, function) = (self.stack.pop()?, self.stack.pop()?);
                match self.values[function.0] {
                    Value::Global("OrderedDict") => Value::Dict(Vec::new()),
                    _ => Value::Call(function, arguments),
                }
            }
            _ => return None,
        })
    }

    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..count)
    }

    fn number(&mut self, width: usize) -> Option<usize> {
        self.take(width)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)).try_into().ok()
    }

    /// Bytes that follow their count, which has `width` bytes.
    fn counted(&mut self, width: usize) -> Option<&'a [u8]> {
        self.number(width).and_then(|count| self.take(count))
    }

    fn line(&mut self) -> Option<&'a str> {
        let length = self.rest.iter().position(|&byte| byte == b'\n')?;
        str::from_utf8(&self.take(length + 1)?[..length]).ok()
    }

    fn pop(&mut self, count: usize) -> Option<Vec<Id>> {
        let first = self.stack.len().checked_sub(count)?;
        Some(self.stack.drain(first..).collect())
    }

    fn pop_to_mark(&mut self) -> Option<Vec<Id>> {
        let mark = self.marks.pop()?;
        self.pop(self.stack.len().checked_sub(mark)?)
    }
}

/// Little-endian, in two's complement.
fn signed<'a>(bytes: &[u8]) -> Value<'a> {
    let sign = -i64::from(bytes.last().is_some_and(|&top| top >= 0x80));
    match bytes.len() {
        ..=8 => Value::Integer(bytes.iter().rev().fold(sign, |number, &byte| number << 8 | i64::from(byte))),
        _ => Value::Other,
    }
}
