// Upload stands in for a Terraform that saves a huge state. It puts UPLOAD_BYTES zeros to
// UPLOAD_URL, and writes to the file UPLOAD_REPORT how many nanoseconds that took and
// whether it used a proxy. Asked to force-unlock, it prints what a GET of that URL says of the lock.
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
	"time"
)

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func main() {
	run := upload
	if len(os.Args) > 1 && os.Args[1] == "force-unlock" {
		run = showLock
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func showLock() error {
	response, err := http.Get(os.Getenv("UPLOAD_URL"))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}

func upload() error {
	size, err := strconv.ParseInt(os.Getenv("UPLOAD_BYTES"), 10, 64)
	if err != nil {
		return err
	}
	request, err := http.NewRequest(http.MethodPut, os.Getenv("UPLOAD_URL"), io.LimitReader(zeros{}, size))
	if err != nil {
		return err
	}
	request.ContentLength = size
	proxy, err := http.ProxyFromEnvironment(request)
	if err != nil {
		return err
	}
	start := time.Now()
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the upload got %s", response.Status)
	}
	return os.WriteFile(os.Getenv("UPLOAD_REPORT"), fmt.Append(nil, time.Since(start).Nanoseconds(), proxy != nil), 0o600)
}
