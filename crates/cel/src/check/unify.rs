//! Inference of the types that an expression leaves open.

use crate::library::{Sig, Signature};
use crate::types::{Kind, Type};

/// How many parts of types one question may visit. A short expression can have a type that doubles at each step.
const MAX_STEPS: usize = 512;

#[derive(Default)]
pub(super) struct Unifier {
    /// What each [`Type::Unknown`] has turned out to be.
    inferred: Vec<Option<Type>>,
    /// What the current question has overwritten there.
    undo: Vec<(usize, Option<Type>)>,
    steps: usize,
    has_given_up: bool,
}

impl Unifier {
    pub(super) fn has_given_up(&self) -> bool {
        self.has_given_up
    }

    pub(super) fn unknown(&mut self) -> Type {
        self.inferred.push(None);
        Type::Unknown(self.inferred.len() - 1)
    }

    /// Whether one value can have both types. What that implies is remembered.
    pub(super) fn unify(&mut self, a: &Type, b: &Type) -> bool {
        self.attempt(|unifier| unifier.agree(a, b))
    }

    /// The result of a call, if `args` fit the signature.
    pub(super) fn apply(&mut self, (parameters, result): &Signature, args: &[&Type]) -> Option<Type> {
        let known = self.inferred.len();
        let unknowns = [self.unknown(), self.unknown()];
        let fits = parameters.len() == args.len()
            && self.attempt(|unifier| {
                args.iter().zip(*parameters).all(|(arg, sig)| unifier.agree(arg, &instance(sig, &unknowns)))
            });
        if !fits {
            self.inferred.truncate(known);
        }
        fits.then(|| self.resolve(&instance(result, &unknowns)))
    }

    pub(super) fn resolve(&mut self, ty: &Type) -> Type {
        self.steps = 0;
        self.substitute(ty)
    }

    fn attempt(&mut self, question: impl FnOnce(&mut Self) -> bool) -> bool {
        self.steps = 0;
        let holds = question(self);
        for (index, earlier) in self.undo.drain(..).rev().filter(|_| !holds) {
            self.inferred[index] = earlier;
        }
        holds
    }

    fn is_spent(&mut self) -> bool {
        self.steps += 1;
        self.has_given_up |= self.steps > MAX_STEPS;
        self.has_given_up
    }

    fn substitute(&mut self, ty: &Type) -> Type {
        if self.is_spent() {
            return Type::DYN;
        }
        match ty {
            Type::Unknown(index) => {
                self.inferred[*index].clone().map_or_else(|| ty.clone(), |known| self.substitute(&known))
            }
            Type::Of(kind, parameters) => {
                let mut known = parameters.to_vec();
                for parameter in &mut known {
                    *parameter = self.substitute(parameter);
                }
                Type::Of(*kind, known.into())
            }
            _ => ty.clone(),
        }
    }

    fn agree(&mut self, a: &Type, b: &Type) -> bool {
        if self.is_spent() {
            return true;
        }
        match (a, b) {
            (Type::Unknown(a), Type::Unknown(b)) if a == b => true,
            (other, Type::Unknown(index)) | (Type::Unknown(index), other) => self.infer(*index, other),
            _ if a.kind().is_dynamic() || b.kind().is_dynamic() => true,
            (Type::Plain(Kind::Null), other) | (other, Type::Plain(Kind::Null)) => other.kind().admits_null(),
            (Type::Of(Kind::Type, _), Type::Of(Kind::Type, _)) => true,
            (Type::Of(kind, ours), Type::Of(other, theirs)) => {
                kind == other && ours.iter().zip(theirs.iter()).all(|(a, b)| self.agree(a, b))
            }
            _ => a == b,
        }
    }

    /// Learns that an unknown agrees with `ty`. If it was thought to be something else, it is the more general one.
    fn infer(&mut self, index: usize, ty: &Type) -> bool {
        let earlier = self.inferred[index].clone();
        let general = match &earlier {
            Some(earlier) if !self.agree(ty, earlier) => return false,
            Some(earlier) => more_general(ty, earlier),
            None => ty,
        };
        if self.mentions(general, index) {
            return earlier.is_some() || self.substitute(ty) == Type::Unknown(index);
        }
        self.inferred[index] = Some(general.clone());
        self.undo.push((index, earlier));
        true
    }

    fn mentions(&mut self, ty: &Type, index: usize) -> bool {
        if self.is_spent() {
            return true;
        }
        match ty {
            Type::Unknown(other) => {
                *other == index || self.inferred[*other].clone().is_some_and(|known| self.mentions(&known, index))
            }
            _ => ty.parameters().iter().any(|parameter| self.mentions(parameter, index)),
        }
    }
}

fn instance(sig: &Sig, unknowns: &[Type; 2]) -> Type {
    match sig {
        Sig::A => unknowns[0].clone(),
        Sig::B => unknowns[1].clone(),
        Sig::Is(kind) => (*kind).into(),
        Sig::Map(keys, values) => Type::map(instance(keys, unknowns), instance(values, unknowns)),
        Sig::List(inner) | Sig::Optional(inner) | Sig::Type(inner) => {
            Type::Of(sig.kind(), [instance(inner, unknowns)].into())
        }
    }
}

/// Of two types that agree.
pub(super) fn more_general<'a>(a: &'a Type, b: &'a Type) -> &'a Type {
    if covers(a, b) { a } else { b }
}

fn covers(a: &Type, b: &Type) -> bool {
    match (a, b) {
        _ if a.kind().is_dynamic() => true,
        (Type::Of(Kind::Type, _), Type::Of(Kind::Type, _)) => true,
        (Type::Of(kind, ours), Type::Of(other, theirs)) => {
            kind == other && ours.iter().zip(theirs.iter()).all(|(a, b)| covers(a, b))
        }
        _ => a == b,
    }
}
