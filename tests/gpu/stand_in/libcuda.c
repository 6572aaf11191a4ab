// In place of NVIDIA's driver: the bindings ask it for each function, and Python supplies them.
void* (*find)(const char*);

int cuGetProcAddress_v2(const char* name, void** function, int version, long flags, int* status) {
  *function = find(name);
  if (status) *status = !*function;
  return 0;
}
