// Command catalogue checks a model-store's health, logs in and lists its models.
//
//	VEILML_PASSWORD=... catalogue -server HOST:PORT -ca ca.crt -account NAME
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	veilml "veilml/gen/veilml/v1"
)

func main() {
	server := flag.String("server", "127.0.0.1:7440", "the model-store, as HOST:PORT")
	caFile := flag.String("ca", "", "the deployment's CA file (default: the public authorities)")
	account := flag.String("account", "", "your account; its password is read from VEILML_PASSWORD")
	flag.Parse()
	if err := run(*server, *caFile, *account, os.Getenv("VEILML_PASSWORD")); err != nil {
		fmt.Fprintln(os.Stderr, explain(err))
		os.Exit(1)
	}
}

func run(server, caFile, account, password string) error {
	connection, err := dial(server, caFile)
	if err != nil {
		return err
	}
	defer connection.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	checked, err := health.NewHealthClient(connection).Check(ctx, &health.HealthCheckRequest{})
	if err != nil {
		return err
	}
	fmt.Println("health:", checked.GetStatus())

	store := veilml.NewModelStoreServiceClient(connection)
	login, err := store.Login(ctx, &veilml.LoginRequest{Name: account, Password: password})
	if err != nil {
		return err
	}
	ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+login.GetCredential().GetSecret())
	defer store.Logout(ctx, &veilml.LogoutRequest{})
	return list(ctx, store)
}

func dial(server, caFile string) (*grpc.ClientConn, error) {
	trust := credentials.NewTLS(nil)
	if caFile != "" {
		var err error
		if trust, err = credentials.NewClientTLSFromFile(caFile, ""); err != nil {
			return nil, err
		}
	}
	return grpc.Dial(server, grpc.WithTransportCredentials(trust))
}

func list(ctx context.Context, store veilml.ModelStoreServiceClient) error {
	request := &veilml.ListModelsRequest{}
	for {
		page, err := store.ListModels(ctx, request)
		if err != nil {
			return err
		}
		for _, model := range page.GetModels() {
			// A description is someone else's text, so it is quoted.
			fmt.Printf("%s/%s\tversion %d\t%d classes\t%q\n",
				model.GetOwner(), model.GetName(), model.GetVersion(), model.GetClasses(), model.GetDescription())
		}
		if request.PageToken = page.GetNextPageToken(); request.PageToken == "" {
			return nil
		}
	}
}

// explain starts with the ErrorInfo's reason, which is what programs should match on.
func explain(err error) string {
	failure := status.Convert(err)
	for _, detail := range failure.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.GetDomain() == "veilml" {
			return fmt.Sprintf("%s: %s %s", info.GetReason(), failure.Message(), info.GetMetadata()["hint"])
		}
	}
	return err.Error()
}
