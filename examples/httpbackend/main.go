// Httpbackend serves the states of a bucket to Terraform's and OpenTofu's "http" backend,
// under the same locks that their "s3" backend takes.
//
//	HTTPBACKEND_TOKEN=... go run ./examples/httpbackend -bucket BUCKET [-table TABLE]
//
// A client gives the token in TF_HTTP_PASSWORD, and the state's key in the addresses:
//
//	backend "http" {
//	  address        = "http://127.0.0.1:8080/states/team/app.tfstate"
//	  lock_address   = "http://127.0.0.1:8080/states/team/app.tfstate"
//	  unlock_address = "http://127.0.0.1:8080/states/team/app.tfstate"
//	  username       = "terraform"
//	  retry_max      = 8 # Enough to outlast a restart.
//	}
//
// The server remembers nothing. Terraform sends its lock's ID with each write, so a request
// resumes the lock and detaches again, and a restart in mid-apply does no harm. The locks have
// no lease, since only Terraform knows whether its run is alive.
//
// "terraform force-unlock" does not send the ID that its user typed. So it removes whatever
// lock the state has, unless a running statelock client is renewing that lock's lease.
//
// The token opens every object in the bucket, and is sent in the clear. Put a proxy with TLS
// in front before you listen on anything but loopback. Credentials, region and endpoints come
// from the usual AWS variables and files.
package main

import (
	"cmp"
	"context"
	"crypto/md5"
	"crypto/subtle"
	"encoding/base64"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/lock"
)

const (
	maxState = 1 << 30
	// firstLease is how long a lock lasts if the server dies while it is taking it.
	firstLease = 10 * time.Second
)

func main() {
	cfg := backend.Config{UseLockfile: true, Logger: slog.Default(), Observer: eventLog{}}
	flag.StringVar(&cfg.Bucket, "bucket", "", "the states' bucket")
	flag.StringVar(&cfg.DynamoDBTable, "table", "", "a DynamoDB table to lock in as well")
	address := flag.String("listen", "127.0.0.1:8080", "the address to listen on")
	flag.Parse()
	log.Fatal(run(cfg, *address, os.Getenv("HTTPBACKEND_TOKEN")))
}

func run(cfg backend.Config, address, token string) error {
	if token == "" {
		return errors.New("set HTTPBACKEND_TOKEN to the password that clients must give")
	}
	bucket, err := backend.OpenBucket(context.Background(), cfg)
	if err != nil {
		return err
	}
	defer bucket.Close()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	log.Printf("listening on http://%s/states/", listener.Addr())
	server := &http.Server{Handler: newHandler(bucket, token), ReadHeaderTimeout: 10 * time.Second}
	return server.Serve(listener)
}

type eventLog struct{}

func (eventLog) Observe(ctx context.Context, e lock.Event) {
	slog.InfoContext(ctx, string(e.Kind), "key", e.Key, "id", e.ID, "duration", e.Duration)
}

// An action answers a request about one state. It writes no response if it fails.
type action func(b *backend.Backend, w http.ResponseWriter, r *http.Request) error

func newHandler(bucket *backend.Backend, token string) http.Handler {
	mux := http.NewServeMux()
	for method, act := range map[string]action{"GET": readState, "POST": writeState, "LOCK": lockState, "UNLOCK": unlockState} {
		mux.HandleFunc(method+" /states/{key...}", func(w http.ResponseWriter, r *http.Request) {
			b, err := bucket.WithKey(r.PathValue("key"))
			if err == nil {
				err = act(b, w, r)
			}
			if err != nil {
				slog.WarnContext(r.Context(), "refused", "method", r.Method, "path", r.URL.Path, "error", err)
				refuse(w, err)
			}
		})
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); subtle.ConstantTimeCompare([]byte(password), []byte(token)) != 1 {
			w.Header().Set("WWW-Authenticate", `Basic realm="states"`)
			http.Error(w, "give the token as the password", http.StatusUnauthorized)
			return
		}
		http.MaxBytesHandler(mux, maxState).ServeHTTP(w, r)
	})
}

func refuse(w http.ResponseWriter, err error) {
	switch held, isHeld := errors.AsType[*lock.HeldError](err); {
	case isHeld:
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusLocked)
		_ = json.NewEncoder(w).Encode(held.Entry.Records[0].Info) // Terraform shows it to its user.
	case errors.Is(err, lock.ErrInvalid):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case errors.Is(err, lock.ErrLost), errors.Is(err, backend.ErrConflict), errors.Is(err, backend.ErrStale):
		http.Error(w, err.Error(), http.StatusConflict)
	default:
		http.Error(w, err.Error(), http.StatusBadGateway) // Terraform tries again.
	}
}

func readState(b *backend.Backend, w http.ResponseWriter, r *http.Request) error {
	data, err := b.Read(r.Context(), backend.DefaultWorkspace)
	switch {
	case err != nil:
		return err
	case data == nil:
		w.WriteHeader(http.StatusNoContent)
	default:
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(data) // If this fails, the client has gone.
	}
	return nil
}

func writeState(b *backend.Backend, _ http.ResponseWriter, r *http.Request) error {
	data, err := io.ReadAll(r.Body)
	if err != nil {
		return fmt.Errorf("%w: reading the state: %w", lock.ErrInvalid, err)
	}
	sum := md5.Sum(data)
	if want := r.Header.Get("Content-MD5"); want != "" && want != base64.StdEncoding.EncodeToString(sum[:]) {
		return fmt.Errorf("%w: the state does not match its Content-MD5", lock.ErrInvalid)
	}
	// A client with -lock=false sends no ID, and is refused.
	s, err := b.Resume(r.Context(), backend.DefaultWorkspace, lock.Request{ID: r.URL.Query().Get("ID")})
	if err != nil {
		return err
	}
	// Terraform has raised the serial itself, so this is Write and not Update. It refuses
	// a request that was delayed until after a later one.
	if _, err = s.Read(r.Context()); err == nil {
		err = s.Write(r.Context(), data)
	}
	return errors.Join(err, s.Detach())
}

func lockState(b *backend.Backend, _ http.ResponseWriter, r *http.Request) error {
	info, err := readLock(r)
	if err != nil || info.ID == "" {
		return cmp.Or(err, fmt.Errorf("%w: the request names no lock", lock.ErrInvalid))
	}
	// With a table, a lock is two writes. It has a lease until both are made, so that a
	// crash between them leaves nothing for good.
	req := lock.Request{ID: info.ID, Operation: info.Operation, Info: info.Info, Who: info.Who, Version: info.Version, Lease: firstLease}
	err = take(r.Context(), b, req)
	held, isHeld := errors.AsType[*lock.HeldError](err)
	isRepeat := isHeld && held.Entry.Records[0].Info.ID == info.ID // The client never got its answer.
	if err != nil && !isRepeat {
		return err
	}
	err = dropLease(r.Context(), b, info.ID)
	if isRepeat && errors.Is(err, lock.ErrLost) {
		// The first request left half a lock. Take that over once it has expired.
		req.Wait = 2 * firstLease
		if err = take(r.Context(), b, req); err == nil {
			err = dropLease(r.Context(), b, info.ID)
		}
	}
	return err
}

func take(ctx context.Context, b *backend.Backend, req lock.Request) error {
	s, err := b.Lock(ctx, backend.DefaultWorkspace, req)
	if err != nil {
		return err
	}
	return s.Detach()
}

func dropLease(ctx context.Context, b *backend.Backend, id string) error {
	s, err := b.Resume(ctx, backend.DefaultWorkspace, lock.Request{ID: id})
	if err != nil {
		return err
	}
	return s.Detach()
}

// unlockState goes by what is stored, so a repeat finishes a release that a crash cut short.
func unlockState(b *backend.Backend, _ http.ResponseWriter, r *http.Request) error {
	info, err := readLock(r)
	if err != nil {
		return err
	}
	entry, err := b.Locker().Inspect(r.Context(), r.PathValue("key"))
	if err != nil {
		return err
	}
	for _, record := range entry.Holders() {
		isAlive := record.Lease > 0 && record.Status == lock.StatusHeld
		if isForced := info.ID == ""; isForced && isAlive || !isForced && record.Info.ID != info.ID {
			return &lock.HeldError{Entry: entry}
		}
	}
	return b.Locker().ForceUnlock(r.Context(), entry)
}

// readLock gives the zero Info for an empty body, which is what force-unlock sends.
func readLock(r *http.Request) (info lock.Info, err error) {
	err = json.NewDecoder(io.LimitReader(r.Body, 1<<16)).Decode(&info)
	if err != nil && !errors.Is(err, io.EOF) {
		return info, fmt.Errorf("%w: the body is not a lock: %w", lock.ErrInvalid, err)
	}
	return info, nil
}
