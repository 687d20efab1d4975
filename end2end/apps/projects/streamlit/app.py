import streamlit as st

name = st.text_input("Name", "stranger")
st.header(f"Hello, {name}")

if file := st.file_uploader("File"):
    st.write(f"It says: {file.getvalue().decode()}")
