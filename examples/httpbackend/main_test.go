package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/backend/backendtest"
)

// The test with real clients and a restart is in the parent directory.

func send(t *testing.T, handler http.Handler, token, method, path, body, contentMD5 string) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(t.Context(), method, "/states/"+path, strings.NewReader(body))
	request.SetBasicAuth("terraform", token)
	request.Header.Set("Content-MD5", contentMD5)
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, request)
	return response
}

func TestAServerThatDiesInsideLockLeavesNothingForGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bucket := backendtest.New(t, backend.Config{Bucket: "acme-state", UseLockfile: true, DynamoDBTable: "locks"})
		want := func(status int, method, path, body, contentMD5 string) {
			t.Helper()
			if got := send(t, newHandler(bucket, "token"), "token", method, path, body, contentMD5); got.Code != status {
				t.Fatalf("%s %s %s got %d %s", method, path, body, got.Code, got.Body)
			}
		}
		for _, key := range []string{"repeated", "abandoned"} {
			backendtest.FailNext(bucket, backendtest.Lock, backendtest.LostReply) // This leaves the lockfile alone.
			want(http.StatusBadGateway, "LOCK", key, `{"ID":"1"}`, "")
		}
		want(http.StatusLocked, "UNLOCK", "repeated", "", "") // Its lease is live.
		want(http.StatusOK, "LOCK", "repeated", `{"ID":"1"}`, "")
		time.Sleep(time.Hour)
		want(http.StatusOK, "LOCK", "abandoned", `{"ID":"2"}`, "")
		want(http.StatusLocked, "LOCK", "repeated", `{"ID":"2"}`, "")

		want(http.StatusBadRequest, "POST", "repeated?ID=1", "b", "DMF1ucDxtqgxw5niaXcmYQ==")
		want(http.StatusOK, "POST", "repeated?ID=1", "a", "DMF1ucDxtqgxw5niaXcmYQ==")
	})
}

func TestOnlyTheHolderOfTheTokenAndTheLockWrites(t *testing.T) {
	bucket := backendtest.New(t, backend.Config{Bucket: "acme-state", UseLockfile: true, DynamoDBTable: "locks"})
	handler := newHandler(bucket, "token")
	for _, step := range []struct {
		token, method, path, body string
		status                    int
		answer                    string
	}{
		{"", "GET", "a", "", http.StatusUnauthorized, "token"},
		{"wrong", "LOCK", "a", `{"ID":"1"}`, http.StatusUnauthorized, "token"},
		{"token", "GET", "a", "", http.StatusNoContent, ""},
		{"token", "GET", "a.tflock", "", http.StatusBadRequest, "lockfile"},
		{"token", "LOCK", "a", "{}", http.StatusBadRequest, "names no lock"},
		{"token", "LOCK", "a", `{"ID":"1","Who":"ada"}`, http.StatusOK, ""},
		{"token", "LOCK", "a", `{"ID":"1","Who":"ada"}`, http.StatusOK, ""},
		{"token", "LOCK", "a", `{"ID":"2"}`, http.StatusLocked, `"Who":"ada"`},
		{"token", "LOCK", "team/b", `{"ID":"2"}`, http.StatusOK, ""},
		{"token", "POST", "a?ID=1", "first", http.StatusOK, ""},
		{"token", "POST", "a?ID=2", "not the holder", http.StatusConflict, "cannot be resumed"},
		{"token", "POST", "a", "no lock", http.StatusBadRequest, "no ID"},
		{"token", "UNLOCK", "a", `{"ID":"2"}`, http.StatusLocked, `"ID":"1"`},
		{"token", "UNLOCK", "a", `{"ID":"1"}`, http.StatusOK, ""},
		{"token", "UNLOCK", "a", `{"ID":"1"}`, http.StatusOK, ""},
		{"token", "POST", "a?ID=1", "unlocked", http.StatusConflict, "has no lock"},
		{"token", "GET", "a", "", http.StatusOK, "first"},
		{"token", "POST", "team/b?ID=2", `{"serial":3,"lineage":"l"}`, http.StatusOK, ""},
		{"token", "POST", "team/b?ID=2", `{"serial":2,"lineage":"l"}`, http.StatusConflict, "has serial 3"},
		{"token", "UNLOCK", "team/b", "{", http.StatusBadRequest, "not a lock"},
		{"token", "UNLOCK", "team/b", "", http.StatusOK, ""},
		{"token", "LOCK", "team/b", `{"ID":"3"}`, http.StatusOK, ""},
	} {
		response := send(t, handler, step.token, step.method, step.path, step.body, "")
		if response.Code != step.status || !strings.Contains(response.Body.String(), step.answer) {
			t.Fatalf("%+v got %d %s", step, response.Code, response.Body)
		}
	}
}
