package recovery

// An Action is what a merge does about one object.
type Action string

// The actions. The last two leave the state as it is, and the copy waiting.
const (
	// Add puts in an object that the failed run created.
	Add Action = "add"
	// Replace is Add in the place of an object that the failed run destroyed.
	Replace Action = "replace"
	// Update takes the failed run's attributes for an object.
	Update Action = "update"
	// Move takes the failed run's address for an object, with its attributes.
	Move Action = "move"
	// Remove takes out an object that the failed run destroyed.
	Remove Action = "remove"
	// Skip passes over the failed run's record of an object, because the stored state has its own.
	Skip Action = "skip"
	// Depose attaches a duplicate as a deposed object, which the next apply destroys.
	Depose Action = "depose"
	// Duplicate is an object that the failed run created where the stored state has another.
	Duplicate Action = "duplicate"
	// Undecided is any other conflict.
	Undecided Action = "undecided"
)

// A Finding is one line of a merge's report. It has none of an object's values except its ID.
// Its JSON names are a promise to scripts.
type Finding struct {
	Action  Action `json:"action"`
	Address string `json:"address"`
	// StoredAddress is where the stored state has the object, if that is elsewhere.
	StoredAddress string `json:"stored_address,omitempty"`
	// ID is the failed run's, and StoredID that of the stored object that it meets. They are
	// set for Replace, Remove, Depose, Duplicate and Undecided, where there are such objects.
	ID       string `json:"id,omitempty"`
	StoredID string `json:"stored_id,omitempty"`
	// Reason is set for Undecided, and for a Skip that needs attention.
	Reason string `json:"reason,omitempty"`
}

// Settled reports whether nothing is left for a person to do about the object.
func (f Finding) Settled() bool { return f.Action != Duplicate && f.Action != Undecided }

// finding describes the failed run's object and the stored one. Either may be nil.
func finding(action Action, failed, stored *object, reason string) Finding {
	f := Finding{Action: action, Reason: reason}
	withIDs := action != Add && action != Update && action != Move && action != Skip
	if stored != nil {
		f.Address = stored.String()
		if withIDs {
			f.StoredID = stored.shownID()
		}
	}
	if failed != nil {
		if stored != nil && !samePlace(failed, stored) {
			f.StoredAddress = f.Address
		}
		f.Address = failed.String()
		if withIDs {
			f.ID = failed.shownID()
		}
	}
	return f
}
