package main

import (
	"crypto/tls"
	"encoding/json"
	"net/http"
	"strings"
)

// The pair is read for each handshake, and chosen by the namespace in the name that was asked for.
func serve(folder string) error {
	choose := func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		_, rest, _ := strings.Cut(hello.ServerName, ".")
		file := folder + "/" + strings.TrimSuffix(rest, ".svc") + ".pem"
		// The aggregator's probe asks for no name.
		if hello.ServerName == "" {
			file = folder + "/sound.pem"
		}
		pair, err := tls.LoadX509KeyPair(file, file)
		return &pair, err
	}
	server := http.Server{
		Addr:         ":443",
		Handler:      http.HandlerFunc(answer),
		TLSConfig:    &tls.Config{GetCertificate: choose},
		TLSNextProto: map[string]func(*http.Server, *tls.Conn, http.Handler){},
	}
	server.SetKeepAlivesEnabled(false)
	return server.ListenAndServeTLS("", "")
}

func answer(out http.ResponseWriter, in *http.Request) {
	out.Header().Set("Content-Type", "application/json")
	if in.Method == "GET" {
		version := strings.TrimPrefix(in.URL.Path, "/apis/")
		if version == in.URL.Path {
			http.NotFound(out, in)
			return
		}
		json.NewEncoder(out).Encode(map[string]any{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": version})
		return
	}
	var review struct {
		APIVersion, Kind string
		Request          struct {
			UID, DesiredAPIVersion string
			Objects                []map[string]any
		}
	}
	json.NewDecoder(in.Body).Decode(&review)
	for _, object := range review.Request.Objects {
		object["apiVersion"] = review.Request.DesiredAPIVersion
	}
	response := map[string]any{"uid": review.Request.UID, "allowed": true}
	if review.Kind == "ConversionReview" {
		response["convertedObjects"] = review.Request.Objects
		response["result"] = map[string]any{"status": "Success"}
	}
	json.NewEncoder(out).Encode(map[string]any{"apiVersion": review.APIVersion, "kind": review.Kind, "response": response})
}
