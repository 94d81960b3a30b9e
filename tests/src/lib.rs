//! What spans crates: conformance, the simulator and the models.
