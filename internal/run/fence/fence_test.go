package fence_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http/httpproxy"

	"github.com/statelock/statelock/internal/testbed"
)

func directTrial(t *testing.T) *trial {
	t.Parallel()
	return newTrial(t, testStores, httpproxy.Config{})
}

func TestNothingPassesWithoutThisFencesPassword(t *testing.T) {
	tr := directTrial(t)
	another := newTrial(t, testStores, httpproxy.Config{})
	for _, line := range []string{"CONNECT store.test:443", "CONNECT other.test:443", "GET http://plain.test:9000/", "GET http://other.test/", "GET /"} {
		for _, header := range []string{
			"Accept: */*",
			"Proxy-Authorization: ",
			"Proxy-Authorization: " + basic(url.User("lockctl")),
			"Proxy-Authorization: " + basic(another.proxy.User),
			"Authorization: " + basic(tr.proxy.User),
		} {
			tr.send(line, "Host: other.test", header).wantStatus("407 Proxy Authentication Required")
		}
	}
	tr.wantNoDial()
	testbed.Equal(t, "the fence's host", tr.proxy.Hostname(), "127.0.0.1")
}

// This test is not parallel, since it takes over the standard logger.
func TestNoPasswordIsInAnAnswerALogOrAnOnwardRequest(t *testing.T) {
	var shown bytes.Buffer
	log.SetOutput(&shown)
	defer log.SetOutput(os.Stderr)
	tr := newTrial(t, testStores, httpproxy.Config{HTTPSProxy: "http://me:users-secret@down.test:3128"})
	show := func(p peer) { shown.WriteString(strings.Join(p.head(), "\n")) }
	showAll := func(p peer) {
		all, err := io.ReadAll(p.in)
		testbed.Must(t, err)
		shown.Write(all)
	}

	show(tr.send("CONNECT store.test:443", "Host: store.test"))
	showAll(tr.request(http.MethodConnect, "store.test:443"))
	tr.request(http.MethodGet, "http://down.test/").wantReset()
	cutShort := tr.request(http.MethodGet, "http://other.test/")
	server := tr.accept("other.test:80")
	show(server)
	server.write("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf")
	testbed.Must(t, server.conn.Close())
	showAll(cutShort)
	tr.lock.lose()
	showAll(tr.request(http.MethodConnect, "store.test:443"))

	shown.WriteString(tr.said())
	testbed.WantText(t, shown.String(), "407", "could not reach store.test:443", "could not reach down.test", "GET / ", lostStatus)
	password, _ := tr.proxy.User.Password()
	for _, secret := range []string{password, basic(tr.proxy.User), "users-secret", base64.StdEncoding.EncodeToString([]byte("me:users-secret"))} {
		if strings.Contains(shown.String(), secret) {
			t.Errorf("%q is in:\n%s", secret, &shown)
		}
	}
}

func TestOtherHostsPassWhileTheStoresAreInDoubtOrShut(t *testing.T) {
	tr := directTrial(t)
	openClient, openServer := tr.tunnel("other.test:443")
	for _, worsen := range []func(){func() { tr.lock.doubt(); tr.lock.lapse() }, tr.lock.lose} {
		worsen()
		wantPassage(openClient, openServer)
		for _, address := range []string{"other.test:443", "store.test:8443", "store.test.other.test:443"} {
			wantPassage(tr.tunnel(address))
		}
		client := tr.request(http.MethodGet, "http://other.test/")
		server := tr.accept("other.test:80")
		server.head()
		server.write("HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
		client.wantStatus("204 No Content")
	}
}

func TestARefusalSaysWhyInItsStatusTextAndAsAnS3Error(t *testing.T) {
	tr := directTrial(t)
	tr.lock.lose()
	for _, address := range []string{"store.test:443", "STORE.test:443", "store.test.:443", "plain.test:9000"} {
		tr.request(http.MethodConnect, address).wantStatus(lostStatus)
	}
	upload := tr.request(http.MethodPut, "http://plain.test:9000/bucket/key", "Content-Length: 5")
	upload.write("state")
	upload.wantStatus(lostStatus)
	upload.want("<Error><Code>StoppedByLockctl</Code><Message>lockctl has shut this run out")
	tr.wantNoDial()
}

func TestAHostThatCannotBeReachedIsNamedInOneLine(t *testing.T) {
	head := directTrial(t).request(http.MethodConnect, "down.test:443").head()
	testbed.WantText(t, head[0], "502 lockctl could not reach down.test:443", "connection refused", "X-Injected")
}

func TestEachHostThatCannotBeReachedIsReportedOnceAndGivesNoAnswer(t *testing.T) {
	tr := directTrial(t)
	for range 2 {
		tr.request(http.MethodGet, "http://down.test:81/").wantReset()
		tr.request(http.MethodConnect, "down.test:443").head()
	}
	for _, host := range []string{"down.test:81", "down.test:443"} {
		testbed.Equal(t, "the reports of "+host, strings.Count(tr.said(), "could not reach "+host), 1)
	}
}

func TestARequestIsRefusedWhileTheLockCannotBeConfirmed(t *testing.T) {
	for name, trouble := range map[string]func(*trial){
		"a lasting refusal":        func(tr *trial) { tr.lock.locked(func() { tr.lock.refusal = errors.New("denied") }) },
		"an outage after a signal": func(tr *trial) { tr.lock.doubt(); tr.Hurry() },
	} {
		t.Run(name, func(t *testing.T) {
			tr := directTrial(t)
			trouble(tr)
			tr.request(http.MethodConnect, "store.test:443").wantStatus("403 lockctl has shut this run out because its lock cannot be confirmed")
			tr.wantNoDial()
			testbed.WantText(t, tr.said(), "kept from its state")

			tr.lock.locked(func() { tr.lock.refusal = nil })
			tr.lock.doubt()()
			wantPassage(tr.tunnel("store.test:443"))
		})
	}
}

func TestANewConnectionWaitsUntilTheLockIsConfirmed(t *testing.T) {
	tr := directTrial(t)
	confirm := tr.lock.doubt()
	client := tr.request(http.MethodConnect, "store.test:443")
	tr.lock.awaitQuestion(t)
	tr.wantNoDial()
	confirm()
	server := tr.accept("store.test:443")
	client.wantStatus("200 OK")
	wantPassage(client, server)
}

func TestAnOpenTunnelStopsAtTheNextChunk(t *testing.T) {
	tr := directTrial(t)
	client, server := tr.tunnel("store.test:443")
	wantPassage(client, server)

	confirm := tr.lock.doubt()
	client.write("held back")
	tr.lock.awaitQuestion(t)
	confirm()
	server.want("held back")

	tr.lock.doubt()
	client.write("the state")
	tr.lock.awaitQuestion(t)
	tr.lock.lose()
	server.wantReset()
	client.wantReset()
}

func TestAPlainUploadStopsAtTheNextChunk(t *testing.T) {
	tr := directTrial(t)
	half := strings.Repeat("x", 256<<10)
	client := tr.request(http.MethodPut, "http://plain.test:9000/bucket/key", "Content-Length: 524288")
	server := tr.accept("plain.test:9000")
	go func() { _, _ = io.WriteString(client.conn, half) }()
	server.head()
	server.want(half[:128<<10])

	tr.lock.doubt()
	go func() { _, _ = io.WriteString(client.conn, half) }() // The fence may cut it short.
	tr.lock.awaitQuestion(t)
	tr.lock.lose()
	if rest, _ := io.ReadAll(server.in); len(rest) > 128<<10 {
		t.Errorf("%d bytes arrived that were sent after the lock came into doubt", len(rest)-128<<10)
	}
}

func TestALossOrCloseResetsAnIdleTunnel(t *testing.T) {
	t.Parallel()
	for _, end := range []func(*trial){func(tr *trial) { tr.lock.lose() }, func(tr *trial) { tr.Close() }} {
		tr := newTrial(t, testStores, httpproxy.Config{})
		client, server := tr.tunnel("store.test:443")
		wantPassage(client, server)
		end(tr)
		server.wantReset()
		client.wantReset()
	}
}

// To the fence, a store that does not answer looks like a network that is down.
func TestALapseDropsAnUnansweredRequestAndSparesAnIdleConnection(t *testing.T) {
	tr := directTrial(t)
	idleClient, idleServer := tr.tunnel("store.test:443")
	wantPassage(idleClient, idleServer)
	client, server := tr.tunnel("store.test:443")
	client.write("the state")
	server.want("the state")

	confirm := tr.lock.doubt()
	tr.lock.lapse()
	server.wantReset()
	confirm()
	wantPassage(idleClient, idleServer)
}

func TestATunnelPassesEarlyBytesAndAHalfClose(t *testing.T) {
	tr := directTrial(t)
	confirm := tr.lock.doubt()
	client := tr.request(http.MethodConnect, "store.test:443")
	client.write("early")
	tr.lock.awaitQuestion(t)
	confirm()
	server := tr.accept("store.test:443")
	client.wantStatus("200 OK")
	testbed.Must(t, client.conn.CloseWrite())
	all, err := io.ReadAll(server.in)
	testbed.Must(t, err)
	testbed.Equal(t, "what the store got", string(all), "early")
	server.write("answer")
	client.want("answer")
}

func TestPlainHTTPKeepsEveryByteThatASignatureCovers(t *testing.T) {
	tr := directTrial(t)
	const body = "\x00\xff\r\n{}"
	headers := []string{
		"Accept-Encoding: identity",
		"Authorization: AWS4-HMAC-SHA256 Credential=dummy/20260101/us-east-1/s3/aws4_request, SignedHeaders=host, Signature=00",
		"Content-Length: 6",
		"Content-Md5: 1B2M2Y8AsgTpgAmY7PhCfg==",
		"X-Amz-Meta-Note: two  spaces, and café",
		"X-Amz-Meta-Twice: b",
		"X-Amz-Meta-Twice: a",
		"X-Forwarded-For: a client",
	}
	for _, target := range []string{
		"/bucket/key",
		"/bucket/env%3A/a%2Fb/caf%C3%A9%20%2B.tfstate?x-id=PutObject",
		"/bucket//./a/../b/?z=1&a=%20+;b&uploads&bad=%zz",
	} {
		client := tr.request(http.MethodPut, "http://plain.test:9000"+target, headers...)
		client.write(body)
		server := tr.accept("plain.test:9000")
		head := server.head()
		testbed.Equal(t, "the request", strings.Join(head, "\n"), strings.Join(slices.Concat(
			[]string{"PUT " + target + " HTTP/1.1", "Host: plain.test:9000", headers[2]}, headers[:2], headers[3:]), "\n"))
		server.want(body)
		server.write("HTTP/1.1 412 Precondition Failed\r\nConnection: close\r\nContent-Length: 2\r\n\r\nno")
		client.wantStatus("412 Precondition Failed")
		client.want("no")
	}
}
