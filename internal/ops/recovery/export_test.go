package recovery

// BaseOf returns the Base that NoteBase would for this stored state.
var BaseOf = knownBase
