package tfdir

import "errors"

// A scannedBackend is a backend block or a unit, before init's options are laid over it.
type scannedBackend struct {
	kind Kind
	dir  *directory
	at   place
	// block, environment and flags are in the order in which they apply. A backend file goes before flags.
	block, environment, flags settings
	unit                      *unit
	versionCap                Place
}

// A variant is one way to initialise a backend: the state that it gives, or why it gives none.
type variant struct {
	declaration Declaration
	settings    settings
	err         error
}

// with lays options over the block. They come from the given file or stacks line, if any.
func (b scannedBackend) with(options settings, from place) variant {
	return b.variantOf(overlay(b.block, b.environment, options, b.flags), from)
}

func (b scannedBackend) variantOf(merged settings, from place) variant {
	found, err := declare(b.kind, b.dir.path, b.at, merged, b.unit)
	if errors.Is(err, errPartial) && from.file != "" {
		err = from.because(errIncomplete, "neither this nor the backend at %s sets %s", b.at, merged.missing())
	}
	if found.DynamoDBTable != "" {
		found.TableAt.Varies = b.varies(merged, found.TableAt)
	}
	found.CompletedBy, found.VersionCap = from.public(), b.versionCap
	return variant{declaration: found, settings: merged, err: err}
}

// access returns the way to the store that these settings give.
func (b scannedBackend) access(merged settings) Access {
	config, _, err := merged.configWithoutEnviron(b.dir.path, b.dir.env)
	if b.unit != nil {
		config.Environ = b.dir.env.forConfig()
		b.unit.assumeRole(&config)
	}
	if err == nil {
		err = merged.checkBucket(config.Bucket)
	}
	if err != nil {
		return Access{Problem: new(scanProblem(b.dir.path, b.kind, err))}
	}
	config.Key, config.WorkspaceKeyPrefix, config.UseLockfile, config.DynamoDBTable = "", nil, false, ""
	client := clientBackendOf(config, "", nil)
	return Access{Config: client.Config, PathStyleImplied: client.PathStyleImplied}
}

func (s settings) firstLockError() error {
	d := &decoder{settings: s}
	d.lock()
	return d.err
}
